"""Writes a table in the form of one that was read. No cell of it runs as a formula."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from schema_head.data.grids import Cell, Grid, Unknown, cell_text
from schema_head.data.outputs import replacing

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)*([eE][+-]?\d+)?%?")


def write_table(path: Path, like: Grid, rows: Iterable[list[Cell]]) -> None:
    with replacing(path) as partial:
        (_write_text if like.delimiter else _write_sheet)(partial, like, rows)


def _write_text(path: Path, like: Grid, rows: Iterable[list[Cell]]) -> None:
    def inert(cell: Cell) -> str:
        text = cell_text(cell)
        return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text

    # Excel reads UTF-8 only after a byte order mark. Quotes keep a cell whole where it splits on another delimiter.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=like.delimiter or ",", quoting=csv.QUOTE_ALL)
        writer.writerows(map(inert, row) for row in rows)


def _write_sheet(path: Path, like: Grid, rows: Iterable[list[Cell]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(like.sheet)

    def inert(value: Cell) -> object:
        if not isinstance(value, str | Unknown):
            return value
        text = cell_text(value).encode("utf-8", "backslashreplace").decode()
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
        cell.data_type = "s"
        return cell

    for row in rows:
        sheet.append([inert(value) for value in row])
    book.save(path)
