"""What a sentence encoder is tuned on: the labels themselves, or which rows share one."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from schema_head.training.linear import Labels
from schema_head.training.recipe import FixedLabels

CONTRAST_SCALE = 10.0  # Cosines are multiplied by it.
GROUP_ROWS = 3  # Rows of one label that stay together in a batch, so that each has a partner.


@dataclass(frozen=True)
class ByLabel:
    """The linear term and the encoder learn the labels together."""

    labels: Labels
    shares: Tensor
    linear: torch.nn.Linear
    margin: float

    def order(self, rows: Sequence[int], rng: random.Random) -> list[int]:
        return rng.sample(rows, len(rows))

    def loss(self, vectors: Tensor, rows: list[int]) -> Tensor:
        shares = self.shares[rows]
        # A soft label is the distribution to learn, and gets no margin.
        return self.labels.losses(self.linear(vectors) - self.margin * (shares == 1), shares).mean()


@dataclass(frozen=True)
class ByContrast:
    """Rows of one label are drawn together, and those of different labels apart. It suits few rows a label."""

    label_of: list[int]  # The labels' own texts come last, and take part as rows.
    names: range

    def order(self, rows: Sequence[int], rng: random.Random) -> list[int]:
        by_label = defaultdict(list)
        for row in rng.sample([*rows, *self.names], len(rows) + len(self.names)):
            by_label[self.label_of[row]].append(row)
        groups = [group for own in by_label.values() for group in _even_parts(own, len(own) // GROUP_ROWS)]
        return [row for group in rng.sample(groups, len(groups)) for row in group]

    def loss(self, vectors: Tensor, rows: list[int]) -> Tensor:
        labels = torch.tensor([self.label_of[row] for row in rows], device=vectors.device)
        itself = torch.eye(len(rows), dtype=torch.bool, device=vectors.device)
        logs = (CONTRAST_SCALE * vectors @ vectors.T).masked_fill(itself, -1e4).log_softmax(1)
        partners = (labels[:, None] == labels) & ~itself
        return -((logs * partners).sum(1) / partners.sum(1).clamp(min=1)).mean()


Objective = ByLabel | ByContrast


def choose_objective(recipe: FixedLabels, labels: Labels, shares: Tensor, linear: torch.nn.Linear) -> Objective:
    """Contrast needs one plain label for each row."""
    plain = len(labels.columns) == 1 and all(one.question.named for one in labels.known.values())
    few = recipe.contrast and len(shares) <= recipe.contrast.rows_a_label * labels.count
    if plain and few and bool((shares.amax(1) == 1).all()):
        names = range(len(shares), len(shares) + labels.count)
        return ByContrast([*shares.argmax(1).tolist(), *range(labels.count)], names)
    return ByLabel(labels, shares, linear, recipe.lora.margin if recipe.lora else 0.0)


def one_pass(objective: Objective, rows: Sequence[int], size: int, rng: random.Random) -> Iterator[list[int]]:
    order = objective.order(rows, rng)
    return _even_parts(order, -(-len(order) // size))


def _even_parts(rows: list[int], count: int) -> Iterator[list[int]]:
    count = max(1, count)
    return (rows[len(rows) * part // count : len(rows) * (part + 1) // count] for part in range(count))
