"""The cells of a CSV, TSV or xlsx file, row by row."""

import csv
import datetime
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl

from schema_head.data.text_files import kind_of, read_lines
from schema_head.protocol import SetupError

KINDS = (".csv", ".tsv", ".xlsx")
MAX_CELL_CHARACTERS = 2**26  # The csv module's own limit is shorter than a long state.

_DELIMITERS = ",;\t|"
_NOT_A_ROW = re.compile(r"sep=.|```\w*")  # Excel's hint of the delimiter, and the fence around pasted text.
_EXCEL_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")


@dataclass(frozen=True)
class Unknown:
    """A workbook's cell that holds an error, or a formula that was never calculated."""

    text: str


Cell = str | float | bool | datetime.date | datetime.time | datetime.timedelta | Unknown | None


@dataclass(frozen=True)
class Line:
    number: int
    place: str
    cells: tuple[Cell, ...]  # Without the empty ones at the end.
    fault: str | None = None


@dataclass(frozen=True)
class Grid:
    """One way to read a file: a delimiter for text, a sheet for a workbook. Empty rows are left out."""

    lines: Callable[[], Iterator[Line]]
    delimiter: str | None = None
    sheet: str | None = None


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
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell)


def grids(path: Path, encoding: str, sheet: str | None) -> list[Grid]:
    if kind_of(path) != ".xlsx":
        delimiters = dict.fromkeys(("\t" if kind_of(path) == ".tsv" else ",") + _DELIMITERS)
        return [Grid(partial(_text_lines, path, encoding, delimiter), delimiter) for delimiter in delimiters]
    with _workbook(path, values=True) as book:
        names = [page.title for page in book.worksheets if page.title == sheet or page.sheet_state == "visible"]
    if sheet is not None and sheet not in names:
        raise SetupError(f"{path} has no sheet {sheet!r}. It has {', '.join(map(repr, names))}.")
    return [Grid(partial(_sheet_lines, path, name), sheet=name) for name in names if sheet in (None, name)]


def _trimmed(cells: list[Cell]) -> tuple[Cell, ...]:
    while cells and not cell_text(cells[-1]).strip():
        cells.pop()
    return tuple(cells)


def _text_lines(path: Path, encoding: str, delimiter: str) -> Iterator[Line]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    reader = csv.reader(read_lines(path, encoding), delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        number = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            lines = f"line {number}" if reader.line_num == number else f"lines {number} to {reader.line_num}"
            fault = f"The quotes do not pair up ({error}). A quote inside a cell is written twice."
            yield Line(number, f"{path}, {lines}", (), fault)
            continue
        if (kept := _trimmed([*cells])) and not _NOT_A_ROW.fullmatch(delimiter.join(cells)):
            yield Line(number, f"{path}, line {number}", kept)


@contextmanager
def _workbook(path: Path, *, values: bool) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            book = openpyxl.load_workbook(path, read_only=True, data_only=values)
        with closing(book):
            yield book
    except Exception as error:  # A damaged file raises anything from BadZipFile to KeyError.
        raise SetupError(f"{path} cannot be read as a workbook: {error}") from None


def _sheet_lines(path: Path, name: str) -> Iterator[Line]:
    with _workbook(path, values=True) as results, _workbook(path, values=False) as formulas:
        pages = results[name], formulas[name]
        for page in pages:
            page.reset_dimensions()  # Some programs store a size that leaves rows out.
        for number, (row, written) in enumerate(zip(*(page.iter_rows() for page in pages), strict=True), 1):
            if cells := _trimmed([_sheet_cell(*pair) for pair in zip(row, written, strict=True)]):
                yield Line(number, f"{path}, sheet {name}, row {number}", cells)


def _sheet_cell(result: Any, written: Any) -> Cell:
    value: Cell = result.value
    if result.data_type == "e":
        return Unknown(str(value))
    if value is None and written.data_type == "f" and result.data_type != "str":
        return Unknown(str(written.value))
    return _EXCEL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if isinstance(value, str) else value
