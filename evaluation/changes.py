"""changed.csv: the questions to which the compared models give different answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from schema_head.data.cells import Cell, Grid
from schema_head.data.outputs import unused_name
from schema_head.data.records import Record, Row
from schema_head.data.writers import write_table
from schema_head.evaluation.export import answer_cell
from schema_head.evaluation.folder import RunFolder
from schema_head.evaluation.predictions import Prediction, is_blank
from schema_head.protocol import Question

CHANGES_FILE = "changed.csv"


def write_changes(
    rows: Iterable[Row], by_model: Mapping[str, Iterable[Prediction]], folder: RunFolder
) -> tuple[Path, int]:
    """Writes changed.csv, of rows with and without labels. Returns its path, and how many rows it lists."""
    header, changed = ["id", "place", "text", "question", "label"], set()
    for name in by_model:
        header.append(unused_name(name, header))

    def table() -> Iterator[tuple[list[Cell], Sequence[str]]]:
        yield [*header], ()
        for index, (row, *lines) in enumerate(zip(rows, *by_model.values(), strict=True)):
            if isinstance(row, Record):
                for cells in _differences(row, lines):
                    changed.add(index)
                    yield cells, ()

    path = folder.write_table(CHANGES_FILE, lambda path: write_table(path, Grid(lambda: iter(())), table()))
    return path, len(changed)


def _differences(record: Record, lines: Sequence[Prediction]) -> Iterator[list[Cell]]:
    for key, question in record.request.questions.items():
        answers = [_answer(line, key, question) for line in lines]
        if len(set(answers) - {None}) > 1:
            label = _shown(question, {gold.name: 1.0}) if (gold := record.gold.get(key)) else None
            yield [record.id, record.place, record.request.state, key, label, *answers]


def _answer(line: Prediction, key: str, question: Question) -> Cell:
    """A model's answer as a cell: None if it was not asked or failed, and blank if the text is out of its scope."""
    for row in line.get("rows", ()):
        if row["question"] == key:
            return "" if is_blank(line, key) else _shown(question, dict(zip(row["keys"], row["p"], strict=True)))
    return None


def _shown(question: Question, shares: Mapping[str, float]) -> Cell:
    return answer_cell(question.cells(shares)[0])
