"""Medians of interleaved runs, and the table that they go in."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

TOLERANCE = 1e-4
# A thread pool spins for a while after its work, which would slow whatever is timed next.
SETTLE_SECONDS = 0.03


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    against: str
    result: str

    def __str__(self) -> str:
        return f"| {self.work} | {self.ours} | {self.against} | {self.result} |"


def medians(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """For each call, the median of its seconds. The caller warms them up."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for own, call in zip(seconds, calls, strict=True):
            time.sleep(SETTLE_SECONDS)
            started = time.perf_counter()
            call()
            own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in seconds]


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


def faster(work: str, rival: str, ours: float, theirs: float) -> Row:
    return Row(work, duration(ours), f"{rival}: {duration(theirs)}", f"{theirs / ours:.2f}x as fast")


def largest_gap(first: Json, second: Json) -> float:
    """The largest difference between the probabilities of two responses."""
    gaps = []
    for ours, theirs in zip(first["answers"].values(), second["answers"].values(), strict=True):
        a, b = (answer.get("probabilities") or {"true": answer["noul"]} for answer in (ours, theirs))
        gaps += [abs(p - b[name]) for name, p in a.items()]
    return float(max(gaps))


def check_equal(first: Json, second: Json) -> None:
    if not (gap := largest_gap(first, second)) <= TOLERANCE:
        raise RuntimeError(f"Two paths answer differently: a probability moved by {gap:.1e}.")
