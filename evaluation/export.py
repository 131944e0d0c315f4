"""Each input table again, with its answers in further columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from schema_head.data.cells import Cell
from schema_head.data.header import Table
from schema_head.data.inputs import DataFile
from schema_head.data.outputs import unused_name
from schema_head.data.tables import open_table
from schema_head.data.text_files import kind_of, stem_of
from schema_head.data.writers import Row, write_table
from schema_head.evaluation.predictions import Prediction
from schema_head.protocol import Question, parse_request
from schema_head.scoring.outcomes import warnings_of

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
            kind = ".csv" if table.grid.named else kind_of(file.path)
            path = folder / f"{written[-1]}.scored{kind}"
            write_table(path, table.grid, _rows(table, questions, own))
        for _ in own:
            pass


def _rows(table: Table, questions: dict[str, Question], predictions: Iterable[Prediction]) -> Iterator[Row]:
    names = list(table.names)
    width = len(names)
    added = [f"{key}_{part}" for key, question in questions.items() for part in question.columns]
    for name in (*added, "warnings", "error"):
        names.append(unused_name(name, names))
    yield [*names], ()
    for line, prediction in zip(table.lines(), predictions, strict=True):
        cells = line.cells or (line.raw,)
        own, formats = [*cells[:width], *[None] * (width - len(cells))], line.formats[:width]
        if "error" in prediction:
            # Cells past the header's end follow the error, so that none is lost.
            error = f"{prediction['place']}: {prediction['error']['message']}"
            yield [*own, *[None] * (len(added) + 1), error, *cells[width:]], formats
        else:
            answers = [cell for row in prediction["rows"] for cell in _answer(row, questions[row["question"]])]
            yield [*own, *answers, " ".join(warnings_of(prediction["response"])), None], formats


def _answer(row: Prediction, question: Question) -> list[Cell]:
    answer, *numbers = question.cells(dict(zip(row["keys"], row["p"], strict=True)))
    return [str(answer).lower() if isinstance(answer, bool) else answer, *(round(float(n), _DIGITS) for n in numbers)]
