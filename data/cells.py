"""What every kind of table is read into: lines of cells."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Unknown:
    """A cell that cannot be read: an error, a formula that was never calculated, or binary data."""

    text: str
    cause: str  # What it holds, and what to do about that.


Nested = dict[str, Any] | list[Any]  # From JSON or Parquet.
Cell = str | float | bool | datetime.date | datetime.time | datetime.timedelta | Unknown | Nested | None


@dataclass(frozen=True)
class Line:
    number: int
    place: str
    cells: tuple[Cell, ...]  # Without the empty ones at the end.
    fault: str | None = None  # Why it has no cells.
    raw: str = ""  # The text of a line that has a fault.
    formats: tuple[str | None, ...] = ()  # A workbook's number formats, by cell.


@dataclass(frozen=True)
class Grid:
    """One way to read a file: a delimiter for text, a sheet for a workbook. Empty rows are left out."""

    lines: Callable[[], Iterator[Line]]
    delimiter: str | None = None
    sheet: str | None = None
    named: bool = False  # The file names its fields, and the first line holds those names.


def cell_text(cell: Cell) -> str:
    """What a spreadsheet shows for the cell in its general format."""
    if cell is None:
        return ""
    if isinstance(cell, Unknown):
        return cell.text
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell)


def trimmed(given: Iterable[Cell]) -> tuple[Cell, ...]:
    cells = list(given)
    while cells and not cell_text(cells[-1]).strip():
        cells.pop()
    return tuple(cells)
