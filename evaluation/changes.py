"""changed.csv: the questions to which the compared models give different answers."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from schema_head.data.cells import Cell, Grid
from schema_head.data.outputs import unused_name
from schema_head.data.records import Record, Row
from schema_head.data.writers import write_table
from schema_head.evaluation.export import answer_cell
from schema_head.evaluation.predictions import Prediction
from schema_head.protocol import Question

CHANGES_FILE = "changed.csv"


def write_changes(rows: Iterable[Row], by_model: Mapping[str, Iterable[Prediction]], folder: Path) -> int:
    """Returns how many rows have such a question. Rows without labels are listed too."""
    header, changed = ["id", "place", "text", "question", "label"], set()
    for name in by_model:
        header.append(unused_name(name, header))

    def table() -> Iterator[list[Cell]]:
        yield [*header]
        for index, (row, *lines) in enumerate(zip(rows, *by_model.values(), strict=True)):
            if isinstance(row, Record):
                for cells in _differences(row, lines):
                    changed.add(index)
                    yield cells

    write_table(folder / CHANGES_FILE, Grid(lambda: iter(())), ((cells, ()) for cells in table()))
    return len(changed)


def _differences(record: Record, lines: Iterable[Prediction]) -> Iterator[list[Cell]]:
    by_model = [{row["question"]: row for row in line.get("rows", ())} for line in lines]
    for key, question in record.request.questions.items():
        given = [own.get(key) for own in by_model]
        answers = [_shown(question, dict(zip(row["keys"], row["p"], strict=True))) if row else None for row in given]
        if len(set(answers) - {None}) > 1:
            label = _shown(question, {gold.name: 1.0}) if (gold := record.gold.get(key)) else None
            yield [record.id, record.place, record.request.state, key, label, *answers]


def _shown(question: Question, shares: Mapping[str, float]) -> Cell:
    return answer_cell(question.cells(shares)[0])
