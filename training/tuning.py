"""The two objectives on which a sentence encoder is tuned: the labels themselves, or which rows share one."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from schema_head.training.label_table import LabelTable
from schema_head.training.recipe import FixedLabels, LoraStage

CENTRE_ROWS, LEAST_CENTRE_ROWS = 1500, 15  # In all, and for each label.
CONTRAST_SCALE = 10.0  # Cosines are multiplied by it.
GROUP_ROWS = 3  # Rows of one label that stay together in a batch, so that each has a partner.


class ByLabel:
    """The linear term and the encoder learn the labels together."""

    name = "on the labels"
    kept_change = 1.0  # The share of the adapter's change that a stage keeps.
    c = None  # The inverse penalty, where the linear term is fitted anew after a stage.
    # The closing stage, on all rows: whether it starts from the untuned weights, and its shares of the rate and steps.
    closes_anew, closing_rate, closing_steps = False, 0.5, 1 / 3

    def __init__(self, table: LabelTable, stage: LoraStage) -> None:
        self._table, self.stage = table, stage

    def order(self, rows: Sequence[int], rng: random.Random) -> list[int]:
        return rng.sample(rows, len(rows))

    def loss(self, vectors: Tensor, rows: list[int]) -> Tensor:
        logits, shares = self._table.learner.term.linear(vectors), self._table.shares[rows]
        # A soft label is the distribution to learn, and gets no margin.
        return self._table.labels.losses(logits - self.stage.margin * (shares == 1), shares).mean()

    def rows_to_read(self, rows: list[int]) -> list[int]:
        """The rows to read again after a stage: enough of each label to find the choices' centres."""
        columns = [at for own in self._table.labels.choices.values() for at in own]
        each = min(len(rows), max(LEAST_CENTRE_ROWS, CENTRE_ROWS // max(1, len(columns))))
        shares, places = self._table.shares[rows][:, columns].topk(each, dim=0)
        return [rows[place] for place in places[shares > 0].unique().tolist()]


class ByContrast:
    """Rows of one label are drawn together, and those of different labels apart. It suits few rows a label."""

    name = "by contrast"
    # Contrast blurs labels that are alike. Half of its change, and a light penalty afterwards, keep them apart.
    kept_change, usual_c = 0.5, 100.0
    closes_anew, closing_rate = True, 1.0  # The rows are so few that the held-out ones must count in full.

    def __init__(self, table: LabelTable, stage: LoraStage, c: float | None, held_out: int) -> None:
        self.stage, self.c = stage, c or self.usual_c
        self.closing_steps = len(table.texts) / (len(table.texts) - held_out)
        self._names = table.name_rows  # The labels' own texts take part as rows.
        self._label_of = [*table.shares.argmax(1).tolist(), *range(table.labels.count)]

    def order(self, rows: Sequence[int], rng: random.Random) -> list[int]:
        by_label = defaultdict(list)
        for row in rng.sample([*rows, *self._names], len(rows) + len(self._names)):
            by_label[self._label_of[row]].append(row)
        groups = [group for own in by_label.values() for group in _even_parts(own, len(own) // GROUP_ROWS)]
        return [row for group in rng.sample(groups, len(groups)) for row in group]

    def loss(self, vectors: Tensor, rows: list[int]) -> Tensor:
        labels = torch.tensor([self._label_of[row] for row in rows], device=vectors.device)
        itself = torch.eye(len(rows), dtype=torch.bool, device=vectors.device)
        logs = (CONTRAST_SCALE * vectors @ vectors.T).masked_fill(itself, -1e4).log_softmax(1)
        partners = (labels[:, None] == labels) & ~itself
        return -((logs * partners).sum(1) / partners.sum(1).clamp(min=1)).mean()

    def rows_to_read(self, rows: list[int]) -> list[int]:
        """The rows to read again after a stage: all, since the linear term is fitted anew."""
        return rows


Objective = ByLabel | ByContrast


def choose_objective(recipe: FixedLabels, stage: LoraStage, table: LabelTable, held_out: int) -> Objective:
    """Contrast for one choice with few rows and no soft label, if the recipe allows it. Otherwise the labels."""
    labels, shares, contrast = table.labels, table.shares, recipe.contrast
    plain = len(labels.columns) == len(labels.choices) == 1 and bool((shares.amax(1) == 1).all())
    if plain and contrast and len(shares) <= contrast.rows_a_label * labels.count:
        return ByContrast(table, stage.model_copy(update={"passes": contrast.passes}), recipe.linear.c, held_out)
    return ByLabel(table, stage)


def one_pass(objective: Objective, rows: Sequence[int], rng: random.Random) -> Iterator[list[int]]:
    """The batches of one pass over as many of the rows as the stage takes."""
    order = objective.order(rows[: objective.stage.records], rng)
    return _even_parts(order, -(-len(order) // objective.stage.batch_records))


def _even_parts(rows: list[int], count: int) -> Iterator[list[int]]:
    count = max(1, count)
    return (rows[len(rows) * part // count : len(rows) * (part + 1) // count] for part in range(count))
