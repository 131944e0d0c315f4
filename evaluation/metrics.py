"""The jev_adapter runner's metrics. Confidence here is the top probability."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from schema_head.evaluation.results import Graded
from schema_head.protocol import Array

NLL_FLOOR = 1e-9
ECE_BINS = 10
CONFIDENT = 0.9
Z_95 = 1.959964


@dataclass(frozen=True)
class Bin:
    count: int
    confidence: float
    accuracy: float


def nll(item: Graded) -> float:
    return -float(np.log(max(item.p[item.label], NLL_FLOOR)))


def brier(item: Graded) -> float:
    return float(np.square(item.p - (np.arange(len(item.p)) == item.label)).sum())


def columns(items: Sequence[Graded], by: str = "confidence") -> tuple[Array, Array]:
    """Each question's confidence or trust, and 1 where it is right."""
    return np.array([getattr(item, by) for item in items]), np.array([float(item.correct) for item in items])


def reliability(items: Sequence[Graded]) -> list[Bin]:
    """Groups the answers into bins of confidence, each with its accuracy. Empty bins are left out."""
    confidence, correct = columns(items)
    bins = np.digitize(confidence, [index * 0.1 for index in range(1, ECE_BINS)])
    members = [bins == index for index in np.unique(bins)]
    return [Bin(int(own.sum()), float(confidence[own].mean()), float(correct[own].mean())) for own in members]


def error_by_coverage(items: Sequence[Graded], by: str = "confidence") -> Array:
    """The error rate among the 1, 2, ... most confident questions."""
    confidence, correct = columns(items, by)
    return np.cumsum(1 - correct[np.argsort(-confidence, kind="stable")]) / np.arange(1, len(items) + 1)


def metrics(items: Sequence[Graded]) -> dict[str, Any]:
    if not items:
        return {"n": 0}
    n, (confidence, correct), errors = len(items), columns(items), error_by_coverage(items)
    confident = correct[confidence >= CONFIDENT]
    result = {
        "n": n,
        "acc": float(correct.mean()),
        "nll": _mean(nll, items),
        "brier": _mean(brier, items),
        "ece": sum(part.count * abs(part.accuracy - part.confidence) for part in reliability(items)) / n,
        "mean_conf": float(confidence.mean()),
        "confidence_bias": float(confidence.mean() - correct.mean()),
        "confident_error_rate": float((1 - confident).sum() / n),
        "coverage_at_0_9": len(confident) / n,
        "accuracy_at_0_9": float(confident.mean()) if len(confident) else None,
        "coverage_at_5pct_error": float(np.flatnonzero(errors <= 0.05).max(initial=-1) + 1) / n,
        "coverage_at_1pct_error": float(np.flatnonzero(errors <= 0.01).max(initial=-1) + 1) / n,
    }
    if scores := [item for item in items if item.type == "score"]:
        result |= {"score_mae": _mean(_score_error, scores), "ranked_probability_score": _mean(_ranked_error, scores)}
    return result


def _mean(measure: Callable[[Graded], float], items: Sequence[Graded]) -> float:
    return float(np.mean([measure(item) for item in items]))


def _score_error(item: Graded) -> float:
    levels = np.array(item.keys, dtype=int)
    return abs(float(item.p @ levels - levels[item.label]))


def _ranked_error(item: Graded) -> float:
    levels = np.array(item.keys, dtype=int)
    gaps = item.p[levels.argsort()].cumsum() - (np.arange(len(levels)) >= levels[item.label])
    return float(np.square(gaps[:-1]).sum() / max(1, len(levels) - 1))


def group(items: Sequence[Graded], attribute: str) -> dict[str, list[Graded]]:
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, attribute)].append(item)
    return dict(sorted(groups.items()))


def breakdown(items: Sequence[Graded]) -> dict[str, Any]:
    """A suite's entry in the runner's report, with `types` added."""
    clean = [item for item in items if item.clean]
    known = [item for item in items if item.source != "unknowable"]
    parts = {"task": clean, "source": clean, "variant": known, "type": clean}
    grouped = {f"{by}s": {key: metrics(own) for key, own in group(part, by).items()} for by, part in parts.items()}
    tasks = grouped["tasks"].values()
    return {
        "clean": metrics(clean),
        **grouped,
        "macro_task_acc": float(np.mean([task["acc"] for task in tasks])) if tasks else None,
        "objective": -float(np.mean([task["nll"] for task in tasks])) if tasks else None,
    }


def spread(values: ArrayLike) -> dict[str, Any]:
    data = np.asarray(values)
    if not data.size:
        return {"n": 0}
    percentiles = {f"p{q}": float(np.percentile(data, q)) for q in (50, 95, 99)}
    return {"n": data.size, "mean": float(data.mean()), **percentiles}


def accuracy_interval(accuracy: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval, which holds for few questions and near 100% too."""
    pull = Z_95**2 / n
    half = Z_95 * (accuracy * (1 - accuracy) / n + pull / (4 * n)) ** 0.5
    return max(0.0, (accuracy + pull / 2 - half) / (1 + pull)), min(1.0, (accuracy + pull / 2 + half) / (1 + pull))
