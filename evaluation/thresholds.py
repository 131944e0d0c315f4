"""The lowest probability above which the error rate is provably within a budget.

Picking the best-looking threshold overstates it, because some threshold looks good by luck. So each threshold of a
grid that is fixed in advance gets an exact binomial test, from the highest down, under the fallback procedure: a few
starting points share the 5% risk, a passed test hands its share on to the next, and a failed one loses it. The chance
that any threshold over the budget passes is then at most 5%, however the model's errors are spread.
"""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from schema_head.evaluation.metrics import columns, group
from schema_head.evaluation.results import Graded
from schema_head.protocol import Array

RISK = 0.05
GRID = (0.9999, 0.9995, *(n / 1000 for n in range(999, 990, -1)), *(n / 100 for n in range(99, -1, -1)))
STARTS = (0.9999, 0.99, 0.95, 0.9, 0.8, 0.7, 0.5)  # Each further one would cost the others some power.


def certify(confidence: Array, correct: Array, max_error: float) -> float | None:
    """The lowest threshold that passes the test, or None. The questions must be independent draws."""
    best, share = None, 0.0
    for threshold in GRID:
        share += RISK / len(STARTS) * (threshold in STARTS)
        covered = correct[confidence >= threshold]
        if share and binomial_tail(len(covered) - int(covered.sum()), len(covered), max_error) <= share:
            # Below the lowest confidence seen, further passes say nothing new.
            best = threshold if best is None or ((confidence >= threshold) & (confidence < best)).any() else best
        else:
            share = 0.0
    return best


def binomial_tail(errors: int, n: int, rate: float) -> float:
    """The chance of at most `errors` in `n` tries."""
    k = np.arange(errors)
    steps = np.log((n - k) / (k + 1)) + math.log(rate / (1 - rate))
    return float(np.exp(np.logaddexp.reduce(n * math.log1p(-rate) + np.concatenate([[0.0], steps.cumsum()]))))


def threshold_report(items: Sequence[Graded], max_error: float) -> dict[str, Any]:
    return {
        "max_error": max_error,
        "confidence_level": 1 - RISK,
        # The fewest rows that can pass at a starting point, if none of them is wrong.
        "rows_needed": math.ceil(math.log(RISK / len(STARTS)) / math.log1p(-max_error)),
        "overall": _entry(items, max_error),
        "tasks": {task: _entry(own, max_error) for task, own in group(items, "task").items()},
    }


def _entry(items: Sequence[Graded], max_error: float) -> dict[str, Any]:
    # Questions about one state fail together, so the test takes one from each row, chosen blindly.
    rng = random.Random(0)
    sample = [rng.choice(own) for own in group(items, "index").values()]
    threshold = certify(*columns(sample, "trust"), max_error)
    if threshold is None:
        return {"rows": len(sample), "threshold": None, "coverage": 0.0, "observed_error": None}
    confidence, correct = columns(items, "trust")
    covered = correct[confidence >= threshold]
    coverage, error = len(covered) / len(items), float(1 - covered.mean())
    return {"rows": len(sample), "threshold": threshold, "coverage": coverage, "observed_error": error}
