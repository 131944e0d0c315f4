"""What becomes of each of many requests, whether a model in this process or a server answers them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from schema_head.protocol import Question, RequestError

Body = dict[str, Any]

SUM_TOLERANCE = 0.005  # For each option: servers may round their probabilities.


@dataclass(frozen=True)
class Reply:
    response: dict[str, Any]  # As it came, since another server's may have other fields.
    latency_ms: float

    def distribution(self, key: str, question: Question, names: Sequence[str]) -> list[float]:
        with suppress(KeyError, TypeError, ValueError):
            given = question.shares(self.response["answers"][key])
            total = math.fsum(p := [float(given[name]) for name in names])
            if len(given) == len(p) and min(p) >= 0 and total and abs(total - 1) <= SUM_TOLERANCE * len(p):
                return [value / total for value in p]
        raise RequestError("bad_response", f"The answer to {key!r} is not a probability for each of its options.")


Outcome = Reply | RequestError  # An error here is one request's own. Anything worse raises.


def warnings_of(response: dict[str, Any]) -> list[str]:
    given = (response.get("metadata") or {}).get("x_warnings") or []
    return [str(warning) for warning in (given if isinstance(given, list) else [given])]
