"""The files that the user named, as one stream of rows."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from schema_head.data import grids
from schema_head.data.json_lines import json_rows
from schema_head.data.labels import without_labels
from schema_head.data.objects import is_flat
from schema_head.data.outputs import MANIFEST_FILE, RUN_FILE
from schema_head.data.records import BadRow, Record, Row
from schema_head.data.tables import Reading, TableRows, unread_parts
from schema_head.data.text_files import kind_of, stem_of
from schema_head.protocol import RequestError, SetupError, parse_json, parse_request

# A folder's .json and .txt files are seldom data, and its Parquet files are often copies of its other tables.
_FOLDER_KINDS = ((".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx"), (".parquet",))


@dataclass(frozen=True)
class DataFile:
    path: Path
    suite: str  # The name of the file or folder that the user gave.
    reading: Reading

    @cached_property
    def is_table(self) -> bool:
        reading = self.reading
        if kind_of(self.path) not in grids.JSON_KINDS:
            return True
        columns = [*filter(None, [reading.text_column]), *reading.questions, *reading.gold_columns]
        return is_flat(self.path, reading.encoding, columns)

    def rows(self) -> Iterable[Row]:
        return (TableRows if self.is_table else json_rows)(self.path, self.reading, self.suite)

    def notices(self) -> Iterable[str]:
        return unread_parts(self.path, self.reading) if self.is_table else ()

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def find_files(paths: Iterable[Path], reading: Reading, ignored: Path | None = None) -> list[DataFile]:
    """A folder gives its data files by name, except those that are hidden, in a run or model, or under `ignored`."""
    files = []
    for path in paths:
        if path.is_dir():
            marks = [mark for name in (RUN_FILE, MANIFEST_FILE) for mark in path.glob(f"*/**/{name}")]
            runs = [mark.parent for mark in marks if b'"format_version"' in mark.read_bytes()]
            outputs = [folder.resolve() for folder in (*runs, *filter(None, [ignored]))]
            visible = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file()
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
                and not any(map(file.resolve().is_relative_to, outputs))
            ]
            by_rank = ([file for file in visible if kind_of(file) in kinds] for kinds in _FOLDER_KINDS)
            if not (found := next(filter(None, by_rank), [])):
                raise SetupError(f"{path} holds no data file ({', '.join(chain(*_FOLDER_KINDS))}). Name any other.")
            files += [DataFile(file, Path(os.path.abspath(path)).name, reading) for file in found]
        elif not path.is_file():
            raise SetupError(f"{path} is not a file or folder.")
        elif kind_of(path) not in grids.KINDS:
            raise SetupError(f"{path} is of no known kind. Save it as one of {', '.join(grids.KINDS)}.")
        else:
            files.append(DataFile(path, stem_of(path), reading))
    return files


def all_rows(files: Sequence[DataFile]) -> Iterator[Row]:
    for file in files:
        yield from file.rows()


def read_records(paths: Iterable[Path]) -> Iterator[Record]:
    """For where a bad row stops the run."""
    for row in all_rows(find_files(paths, Reading())):
        if isinstance(row, BadRow):
            raise SetupError(str(row))
        yield row


def read_questions(path: Path) -> dict[str, Any]:
    """A request's `questions`, alone or inside a request."""
    try:
        content = parse_json(path.read_text(encoding="utf-8-sig"))
        inner = content.get("questions") if isinstance(content, dict) else None
        questions = inner if isinstance(inner, dict) and not isinstance(inner.get("type"), str) else content
        parse_request({"state": "", "questions": questions})
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
    except RequestError as error:
        raise SetupError(f"{path}: {error}") from None
    return without_labels(questions)
