"""Files of objects, which name their own fields: JSON Lines, a JSON array, and Parquet."""

import json
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from schema_head.data.cells import Cell, Grid, Line, trimmed
from schema_head.data.text_files import read_lines
from schema_head.protocol import RequestError, SetupError, fold, parse_json, reading

STATE = "state"
_ONLY_IN_REQUESTS = {"questions": dict, "record": dict, "options": dict, "assets": dict}


@dataclass(frozen=True)
class Item:
    number: int
    place: str
    value: dict[str, Any] | RequestError
    raw: str = ""


def json_items(path: Path, encoding: str) -> Iterator[Item]:
    lines = ((number, text) for number, text in enumerate(read_lines(path, encoding), 1) if text.strip())
    if (first := next(lines, None)) is None:
        return
    if first[1].strip() == "{":
        raise SetupError(f"{path} is one JSON object. An array of objects is needed, or a whole object on each line.")
    if first[1].lstrip().startswith("["):
        with reading(path):
            values = parse_json("".join(read_lines(path, encoding)))
        for number, value in enumerate(values, 1):
            yield Item(number, f"{path}, item {number}", _object(value, "item"), json.dumps(value, ensure_ascii=False))
        return
    for number, text in chain([first], lines):
        try:
            value = _object(parse_json(text.strip()), "line")
        except RequestError as error:
            value = RequestError(error.code, error.message.replace(": line 1 column", " at column"))
        yield Item(number, f"{path}, line {number}", value, text.strip())


def _object(value: object, unit: str) -> dict[str, Any] | RequestError:
    return value if isinstance(value, dict) else RequestError("invalid_request", f"The {unit} is not a JSON object.")


def is_flat(path: Path, encoding: str, columns: Collection[str]) -> bool:
    """Whether its objects are a table's rows, and not requests. `columns` are the names that the user has given."""
    names: set[str] = set()
    for item in json_items(path, encoding):
        if isinstance(row := item.value, dict):
            if any(isinstance(row.get(key), kind) for key, kind in _ONLY_IN_REQUESTS.items()):
                return False
            names.update(row)
    if STATE not in names:
        return bool(names)
    return "images" not in names and not set(map(fold, columns)).isdisjoint(map(fold, names - {STATE}))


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
    """pandas writes a missing number as NaN. A date within a nested value becomes text, as it would in JSON."""
    if isinstance(value, dict | list):
        value = json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
    return None if isinstance(value, float) and math.isnan(value) else value


def _lines(path: Path, names: tuple[str, ...], items: Callable[[], Iterator[Item]]) -> Iterator[Line]:
    yield Line(0, str(path), names)
    for item in items():
        if isinstance(item.value, RequestError):
            yield Line(item.number, item.place, (), item.value.message, item.raw)
        else:
            yield Line(item.number, item.place, trimmed(map(item.value.get, names)))
