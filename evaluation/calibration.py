"""Fits the temperature that makes a model's probabilities most likely on labelled questions."""

import dataclasses
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from schema_head.evaluation.metrics import group, metrics
from schema_head.evaluation.results import Graded
from schema_head.protocol import QUESTION_TYPES, Array, QuestionType, SetupError
from schema_head.scoring.answers import rotation_mean

MIN_QUESTIONS = 30  # With fewer of a type, a fitted temperature is mostly noise.
STEADY_QUESTIONS = 200
FOLDS = 5
# From 1/4 to 20 in steps of 1%. The bounds keep a perfect or a useless sample from giving 0 or infinity.
_CANDIDATES = np.geomspace(0.25, 20, 441)


@dataclass(frozen=True)
class Observation:
    type: QuestionType
    logits: Array  # [rotations, options], before any temperature.
    gold: int
    soft: Array | None = None  # The gold as a share for each option. Temperatures are then fitted to it.

    def probabilities(self, temperatures: Array) -> Array:
        """The probabilities that would be served at each temperature, as [temperatures, options]."""
        return rotation_mean((self.logits - self.logits.max(1, keepdims=True)) / temperatures[:, None, None])


def _likelihood(observations: Sequence[Observation]) -> Array:
    """The log-likelihood of the gold labels at each candidate temperature."""
    total = np.zeros_like(_CANDIDATES)
    for seen in observations:
        logs = np.log(np.maximum(seen.probabilities(_CANDIDATES), 1e-300))
        total += logs[:, seen.gold] if seen.soft is None else logs @ seen.soft
    return total


def _best(likelihood: Array) -> float:
    return round(float(_CANDIDATES[likelihood.argmax()]), 3)


def calibrated_loss(observations: Sequence[Observation]) -> float:
    """The mean loss at each type's best temperature, which forgives the overconfidence that calibration mends."""
    by_type = ([seen for seen in observations if seen.type == kind] for kind in QUESTION_TYPES)
    return -sum(float(_likelihood(own).max()) for own in by_type) / len(observations)


def fit_temperatures(observations: Sequence[Observation]) -> dict[QuestionType, float]:
    """A temperature for each type that has enough questions."""
    by_type = {kind: [o for o in observations if o.type == kind and o.logits.shape[1] > 1] for kind in QUESTION_TYPES}
    return {kind: _best(_likelihood(own)) for kind, own in by_type.items() if len(own) >= MIN_QUESTIONS}


def calibrate(items: Sequence[Graded], current: Mapping[str, float]) -> dict[str, Any]:
    """Fits a temperature for each type of question, and measures its effect by cross-validation.

    A temperature file replaces the model's own, so a type that cannot be fitted keeps its `current` one.
    """
    seen = {item: Observation(item.type, item.logits, item.label) for item in items if item.logits is not None}
    if len(seen) < len(items):
        raise SetupError("This server returns no logprobs. To calibrate it, give it as --model URL in place of --url.")
    rows = sorted({item.index for item in items})
    fold = {index: place % FOLDS for place, index in enumerate(random.Random(0).sample(rows, len(rows)))}
    temperatures, warnings = dict(current), []
    types: dict[str, dict[str, Any]] = {}
    for kind, own in group([item for item in items if len(item.keys) > 1], "type").items():
        if (count := len(own)) < MIN_QUESTIONS:
            warnings.append(f"{kind}: {count} labelled questions are too few (under {MIN_QUESTIONS}). Left as it was.")
            continue
        by_fold = [_likelihood([seen[item] for item in own if fold[item.index] == part]) for part in range(FOLDS)]
        whole = np.sum(by_fold, axis=0)
        unseen = [np.array([_best(whole - part)]) for part in by_fold]
        after = [dataclasses.replace(item, p=seen[item].probabilities(unseen[fold[item.index]])[0]) for item in own]
        temperatures[kind] = _best(whole)
        types[kind] = {"temperature": temperatures[kind], "before": metrics(own), "after": metrics(after)}
        if count < STEADY_QUESTIONS:
            warnings.append(f"{kind}: {count} labelled questions are few; under {STEADY_QUESTIONS}, the fit is rough.")
        if whole.argmax() in (0, len(whole) - 1):
            warnings.append(f"{kind}: the temperature is at its bound: the answers are nearly all right, or guesses.")
        if types[kind]["after"]["nll"] > types[kind]["before"]["nll"]:
            warnings.append(f"{kind}: the new temperature did not help on the rows that it was not fitted on.")
    return {"temperature_by_type": temperatures, "folds": FOLDS, "types": types, "warnings": warnings}
