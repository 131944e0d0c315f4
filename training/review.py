"""The review lists beside a fixed-label model: the rows to label next, and the labels to check."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from schema_head.data.cells import Cell, Grid
from schema_head.data.outputs import unused_name
from schema_head.data.tables import Reading
from schema_head.data.writers import write_table
from schema_head.evaluation.export import answer_cell
from schema_head.model.folder import Temperatures
from schema_head.model.label_term import Windows
from schema_head.training import doubtful
from schema_head.training.data import Data, TableRow
from schema_head.training.label_table import LabelTable
from schema_head.training.linear import Labels
from schema_head.training.sheets import ROW_COLUMN

NEXT_FILE, SUSPECTS_FILE = "label-next.csv", "suspect-labels.csv"
NEXT_ROWS = 100
CANDIDATES = 20_000  # The unlabelled rows that are read, at most.


@dataclass(frozen=True)
class Guess:
    answer: Cell
    probability: float  # For tags, that of the least sure one.
    labelled: bool
    disputed: bool  # The row's label is another.


@dataclass(frozen=True)
class ReviewList:
    file: str
    title: str
    advice: str
    rows: Sequence[tuple[TableRow, dict[str, Guess]]]  # The guesses are by label column.
    checks_labels: bool  # Otherwise it asks for them.

    def write(self, folder: Path, reading: Reading) -> None:
        given = [row.sheet.cells(row.name) for row, _ in self.rows]
        own = list(dict.fromkeys(name for cells in given for name in cells))
        first = self.rows[0][0].sheet.table
        own += [column for column in self.rows[0][1] if first.column(column) is None and column not in own]
        header = list(own)
        for column in self.rows[0][1]:
            for part in ("guess", "probability"):
                header.append(unused_name(f"{column}_{part}", header))
        table: list[list[Cell]] = [[*header, ROW_COLUMN]]
        for cells, (row, guesses) in zip(given, self.rows, strict=True):
            added = [cell for guess in guesses.values() for cell in (guess.answer, round(guess.probability, 3))]
            table.append([*map(cells.get, own), *added, row.name])
        like = Grid(lambda: iter(()), ";" if first.grid.delimiter == ";" else ",")
        write_table(folder / self.file, like, ((cells, ()) for cells in table), reading.encoding)


def candidates(data: Data) -> list[TableRow]:
    """The rows that could be labelled next: those that lack one of the user's own labels, or a sample of them."""
    rows = [row for row in data.rows if data.questions.keys() - row.record.gold.keys()]
    return random.Random(0).sample(rows, CANDIDATES) if len(rows) > CANDIDATES else rows


@torch.no_grad()
def label_next(
    data: Data, table: LabelTable, rows: Sequence[TableRow], texts: Sequence[Windows], temperatures: Temperatures
) -> ReviewList:
    """Lists those of the candidate `rows` whose labels would teach most. `texts` are their tokens."""
    labels, vectors = table.labels, table.learner.embed(texts, "Unlabelled rows", table.progress)
    scales = vectors.new_tensor([temperatures.get(one.question.type, 1) for one in labels.known.values()])
    p = (labels.by_question(table.learner.term.linear(vectors)) / scales[:, None]).softmax(2)
    unlabelled = p.new_tensor([[key not in row.record.gold for key in labels.known] for row in rows])
    picked = doubtful.worth_labelling(p, unlabelled, vectors, NEXT_ROWS)
    advice = f"Of {len(rows)} rows that lack a label, these would teach the model most. Fill in their labels."
    guessed = _guessed(rows, p, picked, labels, data.reading)
    return ReviewList(NEXT_FILE, "Rows to label next", advice, guessed, checks_labels=False)


def suspect_labels(data: Data, table: LabelTable, unseen: Tensor) -> ReviewList:
    """Lists the user's own labels, never a teacher's, that the table's cross-validated logits `unseen` dispute."""
    labels, unseen = table.labels, table.labels.calibrated(unseen, table.shares)
    place = {id(record.request): index for index, record in enumerate(table.records)}
    rows = [row for row in data.rows if row.record.gold]
    p = labels.by_question(unseen[[place[id(row.record.request)] for row in rows]]).softmax(2)
    given = labels.by_question(labels.shares([replace(row.record, soft={}) for row in rows]), 0)
    advice = (
        "A model that was trained without these rows disagrees with their labels. "
        "Further down the list, it is more often the model that errs. Correct the wrong ones."
    )
    guessed = _guessed(rows, p, doubtful.suspects(p, given), labels, data.reading)
    return ReviewList(SUSPECTS_FILE, "Labels to check", advice, guessed, checks_labels=True)


def _guessed(
    rows: Sequence[TableRow], p: Tensor, picked: Sequence[int], labels: Labels, reading: Reading
) -> list[tuple[TableRow, dict[str, Guess]]]:
    found = []
    for index in picked:
        cells = {
            key: known.question.cells(dict(zip(known.question.options, shares, strict=False)))
            for (key, known), shares in zip(labels.known.items(), p[index].tolist(), strict=True)
        }
        gold = rows[index].record.gold
        wrong = {
            key
            for key in gold.keys() & cells
            if labels.known[key].question.cells({gold[key].name: 1.0})[0] != cells[key][0]
        }
        guesses = {
            reading.gold_column(key): Guess(answer_cell(own[0]), float(own[1]), key in gold, key in wrong)
            for key, own in cells.items()
        }
        if tags := reading.tags:
            joined = tags.joined({key: own[0] for key, own in cells.items()})
            least = min(float(cells[key][1]) for key in tags.names if key in cells)
            guesses[tags.column] = Guess(joined or "none", least, tags.names[0] in gold, bool(wrong & {*tags.names}))
        found.append((rows[index], guesses))
    return found
