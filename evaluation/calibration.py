"""Fits the temperature that makes a model's probabilities most likely on labelled questions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from render.request import QUESTION_TYPES, QuestionType

# With fewer questions of a type, a fitted temperature is mostly noise.
MIN_QUESTIONS = 30
# From 1/4 to 20 in steps of 1%. The bounds keep a perfect or a useless sample from giving 0 or infinity.
_CANDIDATES = np.geomspace(0.25, 20, 441)


@dataclass(frozen=True)
class Observation:
    type: QuestionType
    logits: NDArray[np.float64]  # [rotations, options], before any temperature.
    gold: int

    def gold_probability(self, temperatures: NDArray[np.float64]) -> NDArray[np.float64]:
        weights = np.exp((self.logits - self.logits.max(1, keepdims=True)) / temperatures[:, None, None])
        probability: NDArray[np.float64] = (weights[..., self.gold] / weights.sum(-1)).mean(1)
        return probability


def fit_temperatures(observations: Sequence[Observation]) -> dict[QuestionType, float]:
    """A temperature for each type that has enough questions."""
    fitted = {}
    for question_type in QUESTION_TYPES:
        own = [seen for seen in observations if seen.type == question_type and seen.logits.shape[1] > 1]
        if len(own) >= MIN_QUESTIONS:
            likelihood = sum(np.log(np.maximum(seen.gold_probability(_CANDIDATES), 1e-300)) for seen in own)
            fitted[question_type] = round(float(_CANDIDATES[np.argmax(likelihood)]), 3)
    return fitted
