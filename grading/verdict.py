"""Turns a model's answers about claims into the probability that a whole answer is faithful.

`python -m benchmarks.verdicts` fits and checks these numbers, and docs/claims.md has its figures.
"""

from collections.abc import Sequence

from schema_head.grading.base import calibrated

SUPPORTED_FIT = 0.42, 1.2  # `even` and `power` of `calibrated`, fitted on answers of 1 to 24 claims.
OUTWEIGHED = 6  # One claim's doubt is never shared among more claims than this.
# A model finds a subject "covered" when the context is only near it, so it takes twice the odds to say that it is.
COVERED = 2 / 3

_SMALLEST = 1e-9


def supported(p: float) -> float:
    """The probability that the context supports a claim, to which the model gives `p`."""
    return calibrated(p, *SUPPORTED_FIT)


def absent(p: float) -> float:
    """The probability that the context lacks something, where the model gives `p` that it is there."""
    return 1 - calibrated(p, COVERED)


def faithful(claims: Sequence[float]) -> float:
    """The probability that every claim is supported, given that of each.

    If an unfaithful answer has a false claim in any one place, the odds against the answer are the mean of the odds
    against its claims. So more sound claims do not sink it.
    Nor can they hide a plainly false one: see OUTWEIGHED.
    """
    against = [(1 - p) / max(p, _SMALLEST) for p in claims]
    return 1 / (1 + max(sum(against) / len(against), max(against) / OUTWEIGHED))
