"""Writes a table in the form of one that was read. No cell of it runs as a formula."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText

from schema_head.data.cells import Cell, Grid, Unknown, cell_text
from schema_head.data.outputs import replacing

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_LIKE_AN_ESCAPE = re.compile(r"(?<=_)(?=x[0-9A-Fa-f]{4}_)")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)*([eE][+-]?\d+)?%?")


Row = tuple[list[Cell], Sequence[str | None]]  # With the number formats of its first cells.


def write_table(path: Path, like: Grid, rows: Iterable[Row], encoding: str = "utf-8") -> None:
    """Writes the rows in the format of `like`. A table that was read from JSON or Parquet is written as CSV."""
    with replacing(path) as partial:
        if like.sheet:
            _write_sheet(partial, like, rows)
        else:
            _write_text(partial, like, rows, encoding)


def unescaped(cell: Cell) -> Cell:
    """Removes the apostrophe that `write_table` puts before text that looks like a formula."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _write_text(path: Path, like: Grid, rows: Iterable[Row], encoding: str) -> None:
    def inert(cell: Cell) -> str:
        text = cell_text(cell)
        return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text

    # Excel reads UTF-8 only after a byte order mark. Quotes keep a cell whole where it splits on another delimiter.
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=like.delimiter or ",", quoting=csv.QUOTE_ALL)
        writer.writerows(map(inert, row) for row, _ in rows)


def _write_sheet(path: Path, like: Grid, rows: Iterable[Row]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(like.sheet)

    def inert(value: Any, number_format: str | None) -> object:
        cell = WriteOnlyCell(sheet, _escaped(cell_text(value)) if isinstance(value, str | Unknown) else value)
        if isinstance(value, str | Unknown):
            cell.data_type = "s"
        if number_format:
            cell.number_format = number_format
        return cell

    for row, formats in rows:
        sheet.append([inert(*pair) for pair in zip_longest(row, formats[: len(row)])])
    book.save(path)


def _escaped(text: str) -> Any:
    """Escapes what XML cannot hold. Text that looks like an escape is cut into two runs, so that it stays as it is."""
    parts = _LIKE_AN_ESCAPE.split(text.encode("utf-8", "backslashreplace").decode())
    runs = [_NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", part) for part in parts]
    return CellRichText(runs) if len(runs) > 1 else runs[0]
