"""Differences between models on the questions that all of them answered."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from schema_head.evaluation.labels import label_report
from schema_head.evaluation.metrics import brier, metrics, nll
from schema_head.evaluation.results import Graded
from schema_head.protocol import Array
from schema_head.scoring.escalation import blend

RESAMPLES = 2000
ESCALATE_BELOW = (0.0, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9, 0.95, 1.0)
KEPT_GAIN = 0.8  # The suggested value is the lowest that keeps this share of the gain from asking both every time.
_MEASURES = ("acc", "nll", "brier")

Aligned = Mapping[str, Sequence[Graded]]  # By model, the answers to the same questions in the same order.


def align(by_model: Mapping[str, Sequence[Graded]]) -> Aligned:
    """Keeps the questions that every model answered, of the rows that none was trained on."""
    keyed = {name: _keyed(items) for name, items in by_model.items()}
    shared = sorted(set.intersection(*map(set, keyed.values())))
    fair = [key for key in shared if not any(items[key].trained for items in keyed.values())]
    return {name: [items[key] for key in fair] for name, items in keyed.items()}


def _keyed(items: Sequence[Graded]) -> dict[tuple[int, str], Graded]:
    return {(item.index, item.question): item for item in items}


def compare(by_model: Mapping[str, Sequence[Graded]], obstacle: str | None = None) -> dict[str, Any]:
    """The comparison in report.json. `obstacle` is a reason, if any, why escalation cannot be estimated from it."""
    aligned = align(by_model)
    count = len(next(iter(aligned.values())))
    comparison = {
        "n": count,
        "models": {name: metrics(items) for name, items in aligned.items()},
        "pairs": [
            {"model": second, "against": first, **_differences(aligned[second], aligned[first])}
            for first, second in (combinations(aligned, 2) if count else ())
        ],
        "tasks": _by_task(aligned),
        "labels": {name: label_report(items) for name, items in aligned.items()},
    }
    if count and len(aligned) == 2:
        unknown: dict[str, Any] = {"steps": [], "suggested": None, "obstacle": obstacle}
        comparison["escalation"] = unknown if obstacle else _escalation(*by_model.values())
    return comparison


def split_verdicts(aligned: Aligned) -> list[tuple[int, str]]:
    """The row and question of each answer that only some models get right, the most confidently wrong first."""
    wrong = [[item for item in row if not item.correct] for row in zip(*aligned.values(), strict=True)]
    worst = [max(items, key=lambda item: item.confidence) for items in wrong if 0 < len(items) < len(aligned)]
    return [(item.index, item.question) for item in sorted(worst, key=lambda item: -item.confidence)]


def _by_task(aligned: Aligned) -> dict[str, Any]:
    """For each model, how many answers it gets right, and how many of those no other model does."""
    tasks: dict[str, Any] = {}
    for row in zip(*aligned.values(), strict=True):
        right = [name for name, item in zip(aligned, row, strict=True) if item.correct]
        empty = {"n": 0, "right": dict.fromkeys(aligned, 0), "only": dict.fromkeys(aligned, 0)}
        counts = tasks.setdefault(row[0].task, empty)
        counts["n"] += 1
        for name in right:
            counts["right"][name] += 1
            counts["only"][name] += len(right) == 1
    return dict(sorted(tasks.items()))


def _escalation(first: Sequence[Graded], second: Sequence[Graded]) -> dict[str, Any]:
    """What --escalate-below would give at each value, with the second model behind the first."""
    theirs = _keyed(second)
    pairs = [(one, theirs.get((one.index, one.question))) for one in first]
    pairs = [(one, two) for one, two in pairs if not (one.trained or (two and two.trained))]
    alone, sure = np.array([one.correct for one, _ in pairs]), np.array([one.trust for one, _ in pairs])
    both = np.array([_escalated(one, two).argmax() == one.label for one, two in pairs])
    steps = [
        {
            "below": below,
            "share": float((sure < below).mean()),
            "acc": float(np.where(sure < below, both, alone).mean()),
        }
        for below in ESCALATE_BELOW
    ]
    wanted = alone.mean() + KEPT_GAIN * (both.mean() - alone.mean())
    enough = [step["below"] for step in steps if step["acc"] >= wanted - 1e-9 and both.sum() > alone.sum()]
    return {"steps": steps, "suggested": min(enough, default=None)}


def _escalated(first: Graded, second: Graded | None) -> Array:
    """The probabilities after escalation. The first model's stand where the second has no answer."""
    if second is None or (first.out_of_scope and second.out_of_scope):
        return first.p
    return blend(first.p, second.p, out_of_scope=first.out_of_scope)


def _differences(ours: Sequence[Graded], theirs: Sequence[Graded]) -> dict[str, Any]:
    """Each measure's mean difference, with a 95% bootstrap interval. A row's questions are drawn together."""
    values = [np.array([(item.correct, nll(item), brier(item)) for item in items]) for items in (ours, theirs)]
    _, row, sizes = np.unique([item.index for item in ours], return_inverse=True, return_counts=True)
    sums = np.stack([np.bincount(row, column) for column in (values[0] - values[1]).T], axis=1)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(RESAMPLES))
    intervals = np.percentile([sums[draw].sum(0) / sizes[draw].sum() for draw in draws], [2.5, 97.5], axis=0).T
    return {"deciding_rows": int(np.count_nonzero(sums[:, 0]))} | {
        name: {"difference": float(total / len(ours)), "interval": interval.tolist()}
        for name, total, interval in zip(_MEASURES, sums.sum(0), intervals, strict=True)
    }
