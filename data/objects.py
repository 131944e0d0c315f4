"""Files of objects, which name their own fields: JSON Lines, JSON and Parquet."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from schema_head.data.cells import Cell, Grid, Line, Unknown, trimmed
from schema_head.data.frames import frame_rows, may_hold_rows
from schema_head.data.text_files import kind_of, read_lines
from schema_head.protocol import QUESTION_TYPES, RequestError, SetupError, parse_json, reading

STATE = "state"


@dataclass(frozen=True)
class Item:
    number: int
    place: str
    value: dict[str, Any] | RequestError
    raw: str = ""


def json_items(path: Path, encoding: str) -> Iterator[Item]:
    lines = _filled_lines(path, encoding)
    if (first := next(lines, None)) is None:
        return
    if (values := _listed(path, encoding, first[1])) is not None:
        for number, value in enumerate(values, 1):
            yield Item(number, f"{path}, item {number}", _object(value, "item"), json.dumps(value, ensure_ascii=False))
        return
    for number, text in chain([first], lines):
        try:
            value = _object(parse_json(text.strip()), "line")
        except RequestError as error:
            value = RequestError(error.code, error.message.replace(": line 1 column", " at column"))
        yield Item(number, f"{path}, line {number}", value, text.strip())


def _filled_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, text in enumerate(read_lines(path, encoding), 1) if text.strip())


def _whole(path: Path, encoding: str) -> Any:
    with reading(path):
        return parse_json("".join(read_lines(path, encoding)))


def sole_object(path: Path, encoding: str) -> dict[str, Any] | None:
    """The file's content if that is one object, on one line or on several."""
    start = [text.strip() for _, text in islice(_filled_lines(path, encoding), 2)]
    if not (start and start[0].startswith("{")):
        return None
    if start[0] == "{":
        return dict(_whole(path, encoding))
    if len(start) == 1 or not start[1].startswith("{"):
        with suppress(SetupError):  # Then its lines are read one by one, and each fault is reported.
            return dict(_whole(path, encoding))
    return None


def _listed(path: Path, encoding: str, first_line: str) -> list[object] | None:
    """The rows of a file that is one JSON value. None for JSON Lines."""
    if first_line.lstrip().startswith("["):
        return list(_whole(path, encoding))
    if (content := sole_object(path, encoding)) is None:
        return None
    if (rows := frame_rows(content, path)) is not None:
        return rows
    if kind_of(path) == ".json" and STATE not in content and not is_request(content) and may_hold_rows(content):
        raise SetupError(
            f"{path} is one JSON object, which may be one row or hold many. An array of objects is needed, as "
            "pandas writes with orient='records', or a whole object on each line of a .jsonl file."
        )
    return None if len(list(islice(_filled_lines(path, encoding), 2))) == 1 else [content]


def _object(value: object, unit: str) -> dict[str, Any] | RequestError:
    return value if isinstance(value, dict) else RequestError("invalid_request", f"The {unit} is not a JSON object.")


def is_request(row: Mapping[str, Any]) -> bool:
    """Whether the object is a whole request, or a jev_adapter record of one."""
    if STATE in row:
        return isinstance(row.get("questions"), dict)
    return isinstance(row.get("record"), dict) and STATE in row["record"]


def are_questions(value: object) -> bool:
    """Whether the value looks like a request's `questions`."""
    members = value.values() if isinstance(value, dict) else ()
    return bool(members) and all(isinstance(one, dict) and one.get("type") in QUESTION_TYPES for one in members)


def json_grid(path: Path, encoding: str) -> Grid:
    items = partial(json_items, path, encoding)
    names = dict.fromkeys(key for item in items() if isinstance(item.value, dict) for key in item.value)
    return Grid(partial(_lines, path, tuple(names), items), named=True)


def parquet_grid(path: Path) -> Grid:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise SetupError(f"{path} is Parquet, which needs an extra: pip install 'schema-head[parquet]'") from None

    def items() -> Iterator[Item]:
        with reading(path), ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Item(number, f"{path}, row {number}", {key: _cell(value) for key, value in row.items()})

    with reading(path), ParquetFile(path) as file:
        return Grid(partial(_lines, path, tuple(file.schema_arrow.names), items), named=True)


def _cell(value: Any) -> Cell:
    """A Parquet value as a cell. Bytes are UTF-8 text, NaN is missing, and a date within a nested value is text."""
    try:
        if isinstance(value, bytes):
            return value.decode()
        if isinstance(value, dict | list):
            text = json.dumps(value, default=lambda part: part.decode() if isinstance(part, bytes) else str(part))
            value = json.loads(text, parse_constant=lambda _: None)
    except UnicodeError:
        return Unknown("(binary)", "bytes that are not UTF-8 text. Name the columns to read with --text-column.")
    return None if isinstance(value, float) and math.isnan(value) else value


def _lines(path: Path, names: tuple[str, ...], items: Callable[[], Iterator[Item]]) -> Iterator[Line]:
    yield Line(0, str(path), names)
    for item in items():
        if isinstance(item.value, RequestError):
            yield Line(item.number, item.place, (), item.value.message, item.raw)
        else:
            yield Line(item.number, item.place, trimmed(map(item.value.get, names)))
