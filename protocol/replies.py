"""Reads a response as it came, since another server's may be malformed or have other fields."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from schema_head.protocol.errors import RequestError
from schema_head.protocol.questions import Question

SUM_TOLERANCE = 0.005  # For each option: servers may round their probabilities.


def distribution(response: Mapping[str, Any], key: str, question: Question, names: Sequence[str]) -> list[float]:
    """The probabilities of the named options in one answer, scaled to a sum of 1."""
    with suppress(KeyError, TypeError, ValueError):
        given = question.shares(response["answers"][key])
        total = math.fsum(p := [float(given[name]) for name in names])
        if len(given) == len(p) and min(p) >= 0 and total and abs(total - 1) <= SUM_TOLERANCE * len(p):
            return [value / total for value in p]
    message = f"The answer to {key!r} is not a probability for each of its options."
    raise RequestError("bad_response", message, ("questions", key), 502)


def warnings_of(response: Mapping[str, Any]) -> list[str]:
    given = (response.get("metadata") or {}).get("x_warnings") or []
    return [str(warning) for warning in (given if isinstance(given, list) else [given])]
