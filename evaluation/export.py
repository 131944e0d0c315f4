"""Writes a scored copy of each input table, with the answers in further columns."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from schema_head.data.cells import Cell
from schema_head.data.header import Table
from schema_head.data.inputs import DataFile
from schema_head.data.outputs import unused_name
from schema_head.data.tables import Reading
from schema_head.data.text_files import kind_of, stem_of
from schema_head.data.writers import Row, write_table
from schema_head.evaluation.folder import RunFolder
from schema_head.evaluation.predictions import Prediction, is_blank, remarks
from schema_head.protocol import Question, parse_questions
from schema_head.scoring.outcomes import warnings_of

_DIGITS = 6

Extras = Mapping[str, Collection[str]]


def export_tables(
    files: Sequence[DataFile],
    sizes: Sequence[int],
    predictions: Iterator[Prediction],
    extras: Extras,
    folder: RunFolder,
) -> None:
    """Writes the scored tables. `sizes` are the files' row counts, and `extras` each question's further columns."""
    if not any(file.is_table for file in files):
        return
    written: list[str] = []
    for file, size in zip(files, sizes, strict=True):
        own = islice(predictions, size)
        if file.is_table:
            table = file.table
            written.append(unused_name(stem_of(file.path), written))
            kind = ".csv" if table.grid.named else kind_of(file.path)
            write = partial(write_table, like=table.grid, rows=_rows(table, file.reading, extras, own))
            folder.write_table(f"{written[-1]}.scored{kind}", write)
        for _ in own:
            pass


def _rows(table: Table, reading: Reading, extras: Extras, predictions: Iterable[Prediction]) -> Iterator[Row]:
    questions, tags = parse_questions(dict(reading.questions)), reading.tags
    parts = {key: (*question.columns, *extras.get(key, ())) for key, question in questions.items()}
    added = [*([f"{tags.column}_answer"] if tags else []), *(f"{key}_{part}" for key in parts for part in parts[key])]
    names, width = list(table.names), len(table.names)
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
            continue
        found = {row["question"]: _answer(prediction, row, questions[row["question"]]) for row in prediction["rows"]}
        if tags:
            own.append(tags.joined({key: answer["answer"] for key, answer in found.items()}))
        own += [answer_cell(found.get(key, {}).get(part)) for key in parts for part in parts[key]]
        yield [*own, " ".join(warnings_of(prediction["response"])), None], formats


def _answer(prediction: Prediction, row: Prediction, question: Question) -> dict[str, Cell]:
    key, shares = row["question"], dict(zip(row["keys"], row["p"], strict=True))
    cells = [None] * len(question.columns) if is_blank(prediction, key) else question.cells(shares)
    return {**dict(zip(question.columns, cells, strict=True)), **remarks(prediction, key)}


def answer_cell(value: Cell) -> Cell:
    if isinstance(value, bool):
        return str(value).lower()
    return round(value, _DIGITS) if isinstance(value, float) else value
