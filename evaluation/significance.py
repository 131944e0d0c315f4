"""Two-sided tests of whether two independent samples differ."""

import math
from collections.abc import Sequence

import numpy as np

from schema_head.evaluation.thresholds import RISK
from schema_head.protocol import Array

TIE_DECIMALS = 4  # Probabilities that differ by less are equal: batches and processors move them so much.


def share_test(first: int, of_first: int, second: int, of_second: int) -> float:
    """Fisher's exact test of two counts out of their totals, as twice the smaller tail."""
    total, least = first + second, max(0, first + second - of_second)
    k = np.arange(least, min(total, of_first), dtype=float)
    steps = np.log((total - k) * (of_first - k) / ((k + 1) * (of_second - total + k + 1)))
    logs = np.concatenate([[0.0], steps.cumsum()])
    chances = np.exp(logs - np.logaddexp.reduce(logs))
    return min(1.0, 2 * float(min(chances[: first - least + 1].sum(), chances[first - least :].sum())))


def rank_test(first: Array, second: Array) -> float:
    """The Mann-Whitney test, in its normal form with ties."""
    _, places, counts = np.unique(
        np.concatenate([first, second]).round(TIE_DECIMALS), return_inverse=True, return_counts=True
    )
    ranks = (counts.cumsum() - (counts - 1) / 2)[places]
    spread = math.sqrt(ranks.var(ddof=1) * len(first) * len(second) / len(ranks))
    excess = max(0.0, abs(ranks[: len(first)].sum() - len(first) * ranks.mean()) - 0.5)
    return math.erfc(excess / spread / math.sqrt(2)) if spread else 1.0


def beyond_chance(p_values: Sequence[float]) -> list[bool]:
    """Holm's procedure: where nothing has changed, the chance that any test passes is at most `RISK`."""
    ordered = sorted(p_values)
    failing = next((p for at, p in enumerate(ordered) if p > RISK / (len(ordered) - at)), math.inf)
    return [p < failing for p in p_values]
