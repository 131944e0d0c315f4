"""The files that the user named, as one stream of rows."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from schema_head.data import grids
from schema_head.data.answer_logs import Log, is_log, log_table
from schema_head.data.cells import cell_text
from schema_head.data.folders import FOLDER_KINDS, is_data, users_files
from schema_head.data.header import Table
from schema_head.data.json_lines import is_flat, object_row
from schema_head.data.labels import without_labels
from schema_head.data.objects import STATE, json_items
from schema_head.data.records import Row
from schema_head.data.tables import Reading, TableRows, open_table, unread_parts
from schema_head.data.text_files import kind_of, stem_of
from schema_head.protocol import RequestError, SetupError, fold, parse_json, parse_questions

LISTED_FILES = 10


@dataclass(frozen=True)
class DataFile:
    path: Path
    suite: str  # The name of the file or folder that the user gave.
    reading: Reading
    remarks: tuple[str, ...] = ()  # On its folder's files that are not read.

    @cached_property
    def log(self) -> Log | None:
        return Log(self.path) if is_log(self.path) else None

    @cached_property
    def is_table(self) -> bool:
        if self.log:  # Otherwise each line is asked its own questions.
            return bool(self.reading.gold_columns)
        return kind_of(self.path) not in grids.JSON_KINDS or is_flat(self.path, self.reading)

    @cached_property
    def table(self) -> Table:
        if self.log:
            return log_table(self.log, self.reading.text_columns, self.reading.gold_columns)
        return open_table(self.path, self.reading)

    def rows(self) -> Iterable[Row]:
        if self.is_table:
            return TableRows(self.path, self.table, self.reading, self.suite)
        items = self.log.items() if self.log else json_items(self.path, self.reading.encoding)
        return (object_row(item, self.reading, self.suite, stem_of(self.path)) for item in items)

    def notices(self) -> Iterable[str]:
        return chain(self.remarks, unread_parts(self.path, self.table) if self.is_table else ())

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def find_files(paths: Iterable[Path], reading: Reading, ignored: Path | None = None) -> list[DataFile]:
    """The data files at these paths. In a folder, those hidden, in a run or model, or under `ignored` are left out."""
    files = []
    for path in paths:
        if path.is_dir():
            files += _in_folder(path, reading, ignored)
        elif not path.is_file():
            raise SetupError(f"{path} is not a file or folder.")
        elif kind_of(path) not in grids.KINDS:
            raise SetupError(f"{path} is of no known kind. Save it as one of {', '.join(grids.KINDS)}.")
        else:
            files.append(DataFile(path, stem_of(path), reading))
    return files


def _in_folder(folder: Path, reading: Reading, ignored: Path | None) -> list[DataFile]:
    columns, suite = [STATE, *reading.text_columns, *reading.gold_columns], Path(os.path.abspath(folder)).name
    by_stem: dict[Path, list[DataFile]] = defaultdict(list)
    files, unread = [], []
    for path in users_files(folder, ignored):
        file, namesakes = DataFile(path, suite, reading), by_stem[path.with_name(stem_of(path))]
        if not is_data(path, reading.encoding, columns):
            unread.append(str(path.relative_to(folder)))
        elif first := next((other for other in namesakes if _is_copy(file, other)), None):
            unread.append(f"{path.relative_to(folder)} (a copy of {first.path.name})")
        else:
            files.append(file)
            namesakes.append(file)
    if not files:
        raise SetupError(f"{folder} holds no data file ({', '.join(FOLDER_KINDS)}). Name any other.")
    if unread:
        more = [f"and {len(unread) - LISTED_FILES} more"] * (len(unread) > LISTED_FILES)
        remark = f"Not read from {folder}: {', '.join(unread[:LISTED_FILES] + more)}. To read a file, name it."
        files[0] = replace(files[0], remarks=(remark,))
    return files


def _is_copy(file: DataFile, other: DataFile) -> bool:
    """Whether the two are tables with the same cells, as when one was saved again in another format."""

    def cells(table: Table) -> Iterator[list[str]]:
        return ([fold(cell_text(cell)) for cell in line.cells] for line in chain([table.header], table.lines()))

    both = file.is_table and other.is_table
    return both and all(a == b for a, b in zip_longest(cells(file.table), cells(other.table)))


def all_rows(files: Sequence[DataFile]) -> Iterator[Row]:
    for file in files:
        yield from file.rows()


def read_questions(path: Path) -> dict[str, Any]:
    """Reads a JSON file that holds a request's `questions`, or a whole request. Labels are dropped."""
    try:
        content = parse_json(path.read_text(encoding="utf-8-sig"))
        inner = content.get("questions") if isinstance(content, dict) else None
        questions = inner if isinstance(inner, dict) and not isinstance(inner.get("type"), str) else content
        parse_questions(questions)
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
    except RequestError as error:
        raise SetupError(f"{path}: {error}") from None
    return without_labels(questions)
