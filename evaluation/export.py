"""Each input table again, with its answers in further columns. No cell of it runs as a formula."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from evaluation.grids import Cell, Unknown, cell_text
from evaluation.header import Table
from evaluation.inputs import DataFile
from evaluation.outputs import replacing, unused_name
from evaluation.predictions import Prediction
from evaluation.results import warnings_of
from evaluation.tables import open_table
from evaluation.text_files import kind_of, stem_of
from render.request import Question, parse_request

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)*([eE][+-]?\d+)?%?")
_DIGITS = 6


def export_tables(
    files: Sequence[DataFile], sizes: Sequence[int], predictions: Iterator[Prediction], folder: Path
) -> None:
    """`sizes` are the files' row counts."""
    if not any(file.is_table for file in files):
        return
    written: list[str] = []
    for file, size in zip(files, sizes, strict=True):
        own = islice(predictions, size)
        if file.is_table:
            table = open_table(file.path, file.reading)
            questions = parse_request({"state": "", "questions": dict(file.reading.questions)}).questions
            written.append(unused_name(stem_of(file.path), written))
            with replacing(folder / f"{written[-1]}.scored{kind_of(file.path)}") as path:
                (_write_text if table.grid.delimiter else _write_sheet)(path, table, _rows(table, questions, own))
        for _ in own:
            pass


def _rows(table: Table, questions: dict[str, Question], predictions: Iterable[Prediction]) -> Iterator[list[Cell]]:
    names = list(table.names)
    width = len(names)
    added = [
        f"{key}_{part}"
        for key, q in questions.items()
        for part in ("answer", "probability", "score")[: 2 + (q.type == "score")]
    ]
    for name in (*added, "warnings", "error"):
        names.append(unused_name(name, names))
    yield [*names]
    for line, prediction in zip(table.lines(), predictions, strict=True):
        own = [*line.cells[:width], *[None] * (width - len(line.cells))]
        if "error" in prediction:
            # Cells past the header's end follow the error, so that none is lost.
            yield [
                *own,
                *[None] * (len(added) + 1),
                f"{prediction['place']}: {prediction['error']['message']}",
                *line.cells[width:],
            ]
        else:
            answers = [cell for row in prediction["rows"] for cell in _answer(row, questions[row["question"]])]
            yield [*own, *answers, " ".join(warnings_of(prediction)), None]


def _answer(row: Prediction, question: Question) -> list[Cell]:
    p = row["p"]
    name = row["keys"][p.index(max(p))]
    if question.type != "score":
        return [name, round(max(p), _DIGITS)]
    level = question.options[name]
    score = sum(index * value for index, value in enumerate(p))
    return [level if isinstance(level, str) else name, round(max(p), _DIGITS), round(score, _DIGITS)]


def _write_text(path: Path, table: Table, rows: Iterable[list[Cell]]) -> None:
    def inert(cell: Cell) -> str:
        text = cell_text(cell)
        return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text

    # Excel reads UTF-8 only after a byte order mark. Quotes keep a cell whole where it splits on another delimiter.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=table.grid.delimiter or ",", quoting=csv.QUOTE_ALL)
        writer.writerows(map(inert, row) for row in rows)


def _write_sheet(path: Path, table: Table, rows: Iterable[list[Cell]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(table.grid.sheet)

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
