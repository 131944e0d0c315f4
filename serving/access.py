"""One line of JSON for each request, on standard error. It never holds anything that the caller wrote."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from schema_head.protocol import Response
from schema_head.scoring.strategy import Plan
from schema_head.serving.lines import LineWriter, timestamp

SCOPE_KEY = "schema_head.entry"
BUFFERED_BYTES = 2 * 2**20  # About 10,000 lines.
_STANDARD_ERROR = 2


@dataclass
class Entry:
    """The record of one request, for the log and the metrics."""

    id: str
    route: str  # One of the server's own, or "other".
    status: int = 499  # Until a response begins: the caller left.
    ms: float = 0.0
    error: str | None = None
    model: str | None = None
    questions: int | None = None
    input_tokens: int | None = None
    escalated: int | None = None  # The questions that a second model answered, if one was asked. 0 if it failed.
    parts: Sequence["Entry"] = ()  # The requests of a batch.

    def describe(self, steps: Sequence[Plan], answered: Response | None) -> None:
        """Fills in what a scoring request asked of the models, and what it got."""
        if steps:
            self.model, self.questions = steps[0].model.name, len(steps[0].request.questions)
        if answered:
            self.input_tokens = answered.usage.input_tokens
        if any(step.escalates for step in steps):
            self.escalated = sum(one.x_model != answered.model for one in answered.answers.values()) if answered else 0


class AccessLog(LineWriter):
    def __init__(self, on_loss: Callable[[], None]) -> None:
        # Not through sys.stderr, which has a lock, for which Python would wait at exit.
        super().__init__(partial(os.write, _STANDARD_ERROR), on_loss, BUFFERED_BYTES)

    def write(self, entry: Entry) -> None:
        facts = {name: value for name, value in vars(entry).items() if value is not None and name != "parts"}
        self.put(json.dumps({"time": timestamp(), **facts}).encode() + b"\n")
