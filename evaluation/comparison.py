"""Differences between models on the questions that all of them answered."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from schema_head.evaluation.metrics import brier, metrics, nll
from schema_head.evaluation.results import Graded

RESAMPLES = 2000
_MEASURES = ("acc", "nll", "brier")


def compare(by_model: Mapping[str, Sequence[Graded]]) -> dict[str, Any]:
    keyed = {name: {(item.index, item.question): item for item in items} for name, items in by_model.items()}
    shared = sorted(set.intersection(*map(set, keyed.values())))
    aligned = {name: [items[key] for key in shared] for name, items in keyed.items()}
    return {
        "n": len(shared),
        "models": {name: metrics(items) for name, items in aligned.items()},
        "pairs": [
            {"model": second, "against": first, **_differences(aligned[second], aligned[first])}
            for first, second in (combinations(aligned, 2) if shared else ())
        ],
    }


def _differences(ours: Sequence[Graded], theirs: Sequence[Graded]) -> dict[str, Any]:
    """95% bootstrap intervals. Whole rows are drawn, since the questions of one row are not independent."""
    values = [np.array([(item.correct, nll(item), brier(item)) for item in items]) for items in (ours, theirs)]
    _, row, sizes = np.unique([item.index for item in ours], return_inverse=True, return_counts=True)
    sums = np.stack([np.bincount(row, column) for column in (values[0] - values[1]).T], axis=1)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(RESAMPLES))
    intervals = np.percentile([sums[draw].sum(0) / sizes[draw].sum() for draw in draws], [2.5, 97.5], axis=0).T
    return {
        name: {"difference": float(total / len(ours)), "interval": interval.tolist()}
        for name, total, interval in zip(_MEASURES, sums.sum(0), intervals, strict=True)
    }
