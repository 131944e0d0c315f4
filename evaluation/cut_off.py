"""The probability above which a grader passes an answer, moved to suit a team's labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from schema_head.evaluation.thresholds import RISK, binomial_tail
from schema_head.grading.base import calibrated
from schema_head.protocol import Array

FEWEST_LABELS, FOLDS = 20, 10
GRID = np.arange(2, 99) / 100
BLUR = 0.5  # In logits. A row this near a cut-off counts for both sides, so that no one row places it.


def suggest(chances: Sequence[float], labels: Sequence[bool], present: float = 0.5) -> dict[str, Any] | None:
    """Tests a fitted cut-off on rows that it was not fitted to. None if the labels are too few, or all alike.

    `chances` are shifted by the `present` cut-off. A fit on a few dozen rows often does harm, so `cut_off` is None
    unless it beats the present verdicts beyond chance, and beats always giving the commonest label.
    """
    p, right = np.array(chances), np.array(labels)
    if len(p) < FEWEST_LABELS or right.all() or not right.any():
        return None
    folds, tested = np.empty(len(p), int), np.empty(len(p), bool)
    folds[np.lexsort((p, right))] = np.arange(len(p)) % FOLDS
    for fold in range(FOLDS):
        out = folds == fold
        tested[out] = (p[out] > _fitted(p[~out], right[~out])) == right[out]
    now = (p > 0.5) == right
    won, lost = int((tested & ~now).sum()), int((now & ~tested).sum())
    helps = won > lost and binomial_tail(lost, won + lost, 0.5) <= RISK and tested.sum() > np.bincount(right).max()
    cut_off = float(f"{calibrated(_fitted(p, right), 1 - present):.2g}")
    found = min(cut_off, 0.99) if helps else None
    return {"n": len(p), "right": int(now.sum()), "right_with_cut_off": int(tested.sum()), "cut_off": found}


def advice(name: str, found: dict[str, Any]) -> str:
    if found["cut_off"] is None:
        return f"{name}: cross-validation on {found['n']:,} labels shows no clear gain from another cut-off."
    return (
        f"{name}: with --cut-off {name}={found['cut_off']:g} it would agree with {found['right_with_cut_off']:,} of "
        f"your {found['n']:,} labels, in place of {found['right']:,}. Each row was tested on a fit to the others."
    )


def _fitted(p: Array, right: Array) -> float:
    distances = (_logit(p)[:, None] - _logit(GRID)) * np.where(right, 1, -1)[:, None]
    return float(GRID[np.tanh(distances / BLUR).sum(0).argmax()])


def _logit(p: Array) -> Array:
    return np.log((p + 1e-9) / (1 - p + 1e-9))
