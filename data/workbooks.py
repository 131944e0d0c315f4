"""The sheets of an xlsx workbook."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl

from schema_head.data.cells import Cell, Grid, Line, Unknown, trimmed
from schema_head.protocol import SetupError

# Only what XML cannot hold is ever escaped, and an underscore that would seem to begin an escape. openpyxl undoes the
# second in most cells, so any other code is the user's own text.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_|_x(005F)_(?=x[0-9A-F]{4}_)", re.IGNORECASE)


def sheets(path: Path, chosen: str | None) -> list[Grid]:
    with _workbook(path, values=True) as book:
        names = [page.title for page in book.worksheets if page.title == chosen or page.sheet_state == "visible"]
    if chosen is not None and chosen not in names:
        raise SetupError(f"{path} has no sheet {chosen!r}. It has {', '.join(map(repr, names))}.")
    return [Grid(partial(_lines, path, name), sheet=name) for name in names if chosen in (None, name)]


@contextmanager
def _workbook(path: Path, *, values: bool) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            book = openpyxl.load_workbook(path, read_only=True, data_only=values)
        with closing(book):
            yield book
    except Exception as error:  # A damaged file raises anything from BadZipFile to KeyError.
        raise SetupError(f"{path} cannot be read as a workbook: {error}") from None


def _lines(path: Path, name: str) -> Iterator[Line]:
    with _workbook(path, values=True) as results, _workbook(path, values=False) as formulas:
        pages = results[name], formulas[name]
        for page in pages:
            page.reset_dimensions()  # Some programs store a size that leaves rows out.
        for number, (row, written) in enumerate(zip(*(page.iter_rows() for page in pages), strict=True), 1):
            if cells := trimmed(_cell(*pair) for pair in zip(row, written, strict=True)):
                formats = tuple(cell.number_format for cell in row[: len(cells)])
                yield Line(number, f"{path}, sheet {name}, row {number}", cells, formats=formats)


def _cell(result: Any, written: Any) -> Cell:
    value: Cell = result.value
    if result.data_type == "e" or (value is None and written.data_type == "f" and result.data_type != "str"):
        text, advice = str(value or written.value), "Mend it in a spreadsheet program, and save."
        return Unknown(text, f"{text!r}, an error or a formula with no saved result. {advice}")
    return _ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), value) if isinstance(value, str) else value
