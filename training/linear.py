"""Logistic regression on sentence vectors, for all of a fixed-label model's questions at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from schema_head.data.records import Record
from schema_head.render.known import Known, label_rows
from schema_head.training.data import targets

ITERATIONS = 200
FOLDS = 5
INVERSE_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
CHOOSING_ROWS = 3000  # The penalty is chosen on at most so many.
_TEMPERATURES = torch.logspace(-2, 2, 17, base=2)
_ABSENT = -1e4  # The logit that pads a question to the size of the largest.

Weights = tuple[Tensor, Tensor]  # And biases.


class Labels:
    """Lays the questions' labels side by side, as the columns of tables that have a row for each text."""

    def __init__(self, known: Mapping[str, Known], device: torch.device) -> None:
        self.known, self.columns, self._device = known, label_rows(known), device
        self.choices = {key: own for key, own in self.columns.items() if known[key].question.named}
        self.count = sum(map(len, self.columns.values()))
        self._index = pad_sequence([torch.tensor(own, device=device) for own in self.columns.values()], True, -1)

    def shares(self, records: Sequence[Record]) -> Tensor:
        """The table of probabilities to learn. A question without a label has zeros."""
        column = {
            (key, name): at
            for key, own in self.columns.items()
            for name, at in zip(self.known[key].question.options, own, strict=True)
        }
        table = torch.zeros(len(records), self.count).numpy()
        for row, record in zip(table, records, strict=True):
            for key, shares in targets(record).items():
                row[[column[key, name] for name in shares]] = list(shares.values())
        return torch.from_numpy(table).to(self._device)

    def by_question(self, table: Tensor, filler: float = _ABSENT) -> Tensor:
        """Reshapes a table to [texts, questions, labels], padding the shorter questions with `filler`."""
        if len(self.columns) == 1:
            return table[:, None]
        return table[:, self._index].masked_fill(self._index < 0, filler)

    def losses(self, logits: Tensor, shares: Tensor) -> Tensor:
        """Each text's cross-entropy, summed over its questions."""
        return -(self.by_question(logits).log_softmax(2) * self.by_question(shares, 0)).sum((1, 2))

    def calibrated(self, logits: Tensor, shares: Tensor) -> Tensor:
        """The logits at their best temperature, which forgives the overconfidence that calibration mends."""
        return logits / float(min(_TEMPERATURES, key=lambda one: float(self.losses(logits / one, shares).sum())))


@dataclass(frozen=True)
class Regression:
    """Fits the linear term on rows' vectors. Each label's own text is one more row, which helps where rows are few."""

    labels: Labels
    vectors: Tensor
    shares: Tensor
    names: Tensor  # The vectors of the labels' texts.

    def fit(self, rows: Sequence[int], c: float, start: Weights | None = None) -> Weights:
        inputs = torch.cat([self.vectors[list(rows)], self.names])
        shares = torch.cat([self.shares[list(rows)], torch.eye(self.labels.count, device=inputs.device)])
        start = start or (torch.zeros_like(self.names), inputs.new_zeros(self.labels.count))
        weight, bias = (part.clone().requires_grad_() for part in start)
        optimizer = torch.optim.LBFGS(
            [weight, bias], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            total = self.labels.losses(functional.linear(inputs, weight, bias), shares).sum()
            torch.autograd.backward(mean := (total + weight.square().sum() / (2 * c)) / len(inputs))
            return mean

        optimizer.step(loss)
        return weight.detach(), bias.detach()

    def unseen_logits(self, states: Sequence[str], cs: Sequence[float], progress: Progress) -> Tensor:
        """Cross-validates: each row's logits from a fit that never saw its state, as [cs, texts, labels]."""
        logits, folds = self.shares.new_zeros(len(cs), *self.shares.shape), self._folds(states)
        for fold in progress.track(range(FOLDS), description="Cross-validation"):
            inside, weights = [row for row in folds if folds[row] == fold], None
            for table, c in zip(logits, cs, strict=True):
                weights = self.fit([row for row in folds if folds[row] != fold], c, weights)
                table[inside] = functional.linear(self.vectors[inside], *weights)
        return logits

    def choose_c(self, rows: Sequence[int], states: Sequence[str], progress: Progress) -> float:
        """The inverse penalty with the least loss on unseen rows."""
        rows = list(rows[:CHOOSING_ROWS])
        own = Regression(self.labels, self.vectors[rows], self.shares[rows], self.names)
        tables = own.unseen_logits([states[row] for row in rows], INVERSE_PENALTIES, progress)
        losses = [self.labels.losses(self.labels.calibrated(one, own.shares), own.shares).sum() for one in tables]
        return INVERSE_PENALTIES[int(torch.stack(losses).argmin())]

    def _folds(self, states: Sequence[str]) -> dict[int, int]:
        """Each row's fold. Each label is spread over the folds, and rows with the same state share one."""
        ordered = dict.fromkeys(state for _, state in sorted(zip(self.shares.argmax(1).tolist(), states, strict=True)))
        fold = {state: place % FOLDS for place, state in enumerate(ordered)}
        return {row: fold[state] for row, state in enumerate(states)}
