"""A run's measurements on its held-out records, and what they say of the training."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from rich.progress import Progress

from schema_head.evaluation.calibration import Observation, fit_temperatures
from schema_head.model.folder import Temperatures
from schema_head.protocol import QUESTION_TYPES

BEFORE = "before training"
FEW_QUESTIONS = 100
NO_ACCURACY = (
    "How often the model is right is unknown, because the held-out labels are the teacher's. Its probabilities are "
    "only as good as the teacher's. Label some rows yourself to find out."
)


def _accuracy(observations: Sequence[Observation]) -> float:
    return float(np.mean([seen.logits.argmax() == seen.gold for seen in observations]))


def _summarise(observations: Sequence[Observation]) -> str:
    by_type = {kind: own for kind in QUESTION_TYPES if (own := [seen for seen in observations if seen.type == kind])}
    parts = [f"{kind} {_accuracy(own):.1%} of {len(own)}" for kind, own in by_type.items()]
    return f"{_accuracy(observations):.1%} of {len(observations)}" + f" ({', '.join(parts)})" * (len(parts) > 1)


class Results:
    """A run's measurements, in order. `real` says that the held-out labels are the user's, and not a teacher's."""

    def __init__(self, progress: Progress, *, real: bool = True) -> None:
        self._progress, self.real, self.last = progress, real, list[Observation]()
        self._what = "Held-out accuracy" if real else "Agreement with the teacher"
        self._by_time: dict[str, list[Observation]] = {}

    def add(self, when: str, observations: list[Observation]) -> None:
        self._by_time[when] = self.last = observations
        self._progress.console.print(f"{self._what} {when}: {_summarise(observations)}")

    @cached_property
    def temperatures(self) -> Temperatures:
        """Fitted on the last measurement. They are cached, so read them only when training is over."""
        return fit_temperatures(self.last)

    def lines(self) -> list[str]:
        lines = [f"{self._what} {when}: {_summarise(seen)}." for when, seen in self._by_time.items()]
        return lines + [NO_ACCURACY] * (not self.real)

    def agreement(self, name: str) -> str:
        return f"{name} agrees with its teacher on {_summarise(self.last)} held-out answers."

    def verdict(self) -> list[str]:
        """Compares the first measurement with the last."""
        (when, first), *rest = self._by_time.items()
        before, after, lines = _accuracy(first), _accuracy(self.last), []
        if rest:
            lines.append(f"{self._what} was {before:.1%} {when}, and is {after:.1%} now.")
            if after < before or after == before < 1:
                effect = "made things worse" if after < before else "did not help"
                lines.append(f"Training {effect} on these rows. Check the labels, or add rows.")
        if len(self.last) < FEW_QUESTIONS:
            lines.append(f"Only {len(self.last)} held-out questions stand behind these figures, so they are rough.")
        return lines + [NO_ACCURACY] * (not self.real)
