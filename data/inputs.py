"""The files that the user named, as one stream of rows."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from schema_head.data import grids
from schema_head.data.json_lines import json_rows
from schema_head.data.labels import without_labels
from schema_head.data.records import BadRow, Record, Row
from schema_head.data.tables import Reading, TableRows
from schema_head.data.text_files import kind_of, read_lines, stem_of
from schema_head.protocol import RequestError, SetupError, parse_json, parse_request

_JSON_KINDS = (".jsonl", ".ndjson")
_KINDS = (*_JSON_KINDS, *grids.KINDS)


@dataclass(frozen=True)
class DataFile:
    path: Path
    suite: str  # The name of the file or folder that the user gave.
    reading: Reading

    @property
    def is_table(self) -> bool:
        return kind_of(self.path) in grids.KINDS

    def rows(self) -> Iterable[Row]:
        if self.is_table:
            return TableRows(self.path, self.reading, self.suite)
        return json_rows(self.path, self.reading.encoding, self.suite, self.reading.questions)

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def find_files(paths: Iterable[Path], reading: Reading, ignored: Path | None = None) -> list[DataFile]:
    """A folder gives its data files in name order, except hidden ones and those under `ignored`."""
    files = []
    for path in paths:
        if path.is_dir():
            found = [
                file
                for file in sorted(path.rglob("*"))
                if kind_of(file) in _KINDS
                and file.is_file()
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
                and not (ignored and file.resolve().is_relative_to(ignored.resolve()))
            ]
            if not found:
                raise SetupError(f"{path} holds no data file ({', '.join(_KINDS)}).")
            files += [DataFile(file, Path(os.path.abspath(path)).name, reading) for file in found]
        elif not path.is_file():
            raise SetupError(f"{path} is not a file or folder.")
        elif kind_of(path) not in (*_KINDS, ".json"):
            raise SetupError(f"{path} is of no known kind. Save it as one of {', '.join(_KINDS)}.")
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
        content = parse_json("".join(read_lines(path, "utf-8")).encode("utf-8", "surrogateescape").decode())
        inner = content.get("questions") if isinstance(content, dict) else None
        questions = inner if isinstance(inner, dict) and not isinstance(inner.get("type"), str) else content
        parse_request({"state": "", "questions": questions})
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RequestError as error:
        raise SetupError(f"{path}: {error}") from None
    return without_labels(questions)
