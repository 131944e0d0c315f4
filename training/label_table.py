"""A fixed-label model's rows as tensors: the linear term is fitted on some of them, and measured on others."""

import time
from collections.abc import Sequence

import torch
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional

from schema_head.data.records import Record
from schema_head.evaluation.calibration import Observation
from schema_head.training.data import targets
from schema_head.training.label_learner import LabelLearner
from schema_head.training.linear import Labels, Regression

FLAGGED_SHARE = 0.05  # Of held-out rows, which fall outside the line of scope.
LEAST_LINE = 0.01


class LabelTable:
    """A row for each record, and then one for each label's own text. Only `vectors` changes, and in place."""

    def __init__(self, learner: LabelLearner, records: Sequence[Record], progress: Progress) -> None:
        self.learner, self.records, self.progress = learner, records, progress
        self.labels = Labels(learner.manifest.questions, learner.term.centres.device)
        self.shares = self.labels.shares(records)
        self.texts = [*map(learner.windows, records), *learner.encoder.label_texts()]
        self.record_rows, self.name_rows = list(range(len(records))), range(len(records), len(self.texts))
        began = time.monotonic()
        self.vectors = learner.embed(self.texts, "Reading", progress)
        self.read_seconds = (time.monotonic() - began) / len(self.texts)
        vectors, names = self.vectors.split([len(records), self.labels.count])  # Views, which stay up to date.
        self.regression = Regression(self.labels, vectors, self.shares, names)

    def read(self, rows: list[int]) -> None:
        """Brings these rows' vectors up to date with the encoder."""
        self.vectors[rows] = self.learner.embed([self.texts[row] for row in rows], "Reading", self.progress)

    def fit(self, rows: list[int], c: float | None) -> None:
        """Sets the labels' centres from these rows and, given the inverse penalty `c`, the linear term."""
        if c:
            self.set_linear(*self.regression.fit(rows, c))
        sums = self.shares[rows].square().T @ self.vectors[rows]  # A soft label's small shares fade.
        self.learner.term.centres.copy_(functional.normalize(sums + self.regression.names))

    def set_linear(self, weight: Tensor, bias: Tensor) -> None:
        self.learner.term.linear.load_state_dict({"weight": weight, "bias": bias})

    @torch.no_grad()
    def losses(self, rows: list[int]) -> Tensor:
        """Each row's loss, at the temperature that suits these rows best."""
        logits, shares = self.learner.term.linear(self.vectors[rows]), self.shares[rows]
        return self.labels.losses(self.labels.calibrated(logits, shares), shares)

    @torch.no_grad()
    def observe(self, rows: list[int]) -> list[Observation]:
        """The logits and the gold of each labelled question of these rows."""
        observations = []
        for row, logits in zip(rows, self.learner.term.linear(self.vectors[rows]).cpu().double().numpy(), strict=True):
            shares = self.shares[row].cpu().double().numpy()
            for key in targets(self.records[row]):
                kind, own = self.labels.known[key].question.type, self.labels.columns[key]
                observations.append(Observation(kind, logits[own][None], int(shares[own].argmax()), shares[own]))
        return observations

    def draw_lines(self, rows: list[int]) -> None:
        """Sets each choice's line of scope: the distance from the nearest centre that few of these rows exceed."""
        distances = self.learner.term.distances(self.vectors[rows])
        rank = min(len(distances), round((1 - FLAGGED_SHARE) * (len(distances) + 1)))
        for key, own in self.labels.choices.items():
            line = float(distances[:, own.start : own.stop].amin(1).sort().values[rank - 1])
            self.learner.scope_lines[key] = round(max(line, LEAST_LINE), 6)
