"""The steps from a request to its response, apart from who runs them.

A strategy yields a plan for each pass that it needs, on any of the models, is sent that pass's logits, and returns
the response. It never waits, so the library can run many in batches and the server can queue each pass.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import cast

from schema_head.model.predictor import Logits
from schema_head.protocol.answers import Response
from schema_head.protocol.request import Request
from schema_head.render.blocks import Encoded
from schema_head.scoring.served import ServedModel


@dataclass(frozen=True, eq=False)
class Plan:
    """One pass: a valid request, encoded for the model that reads it."""

    request: Request
    model: ServedModel
    encoded: Encoded
    tokens: int  # To be computed, before any padding.
    started: float


Strategy = Generator[Plan, Logits, Response]


def advance(strategy: Strategy, logits: Logits | None) -> Plan | Response:
    """Its next step, given the logits of its last plan. It raises RequestError for a request that gets no answer."""
    try:
        return next(strategy) if logits is None else strategy.send(logits)
    except StopIteration as finished:
        return cast(Response, finished.value)
