"""One line of JSON for each request, on standard error. It never holds anything that the caller wrote."""

import json
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from schema_head.protocol import Response
from schema_head.scoring.strategy import Plan

SCOPE_KEY = "schema_head.entry"
BUFFERED_LINES = 10_000
FLUSH_SECONDS = 2.0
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

    def describe(self, steps: Sequence[Plan], answered: Response | None) -> None:
        """Fills in what a scoring request asked of the models, and what it got."""
        if steps:
            self.model, self.questions = steps[0].model.name, len(steps[0].request.questions)
        if answered:
            self.input_tokens = answered.usage.input_tokens
        if any(step.escalates for step in steps):
            self.escalated = sum(one.x_model != answered.model for one in answered.answers.values()) if answered else 0


class AccessLog:
    """Writes entries from a thread of its own, so that a full pipe cannot stop the server or its exit."""

    def __init__(self, on_loss: Callable[[], None]) -> None:
        self._lines: queue.Queue[bytes] = queue.Queue(BUFFERED_LINES)
        self._on_loss = on_loss

    def write(self, entry: Entry) -> None:
        line = {"time": datetime.now(UTC).isoformat(timespec="milliseconds")}
        line |= {name: value for name, value in vars(entry).items() if value is not None}
        try:
            self._lines.put_nowait(json.dumps(line).encode() + b"\n")
        except queue.Full:
            self._on_loss()

    @contextmanager
    def running(self) -> Iterator[None]:
        writer = threading.Thread(target=self._drain, name="log", daemon=True)
        writer.start()
        try:
            yield
        finally:
            with suppress(queue.Full):
                self._lines.put_nowait(b"")
            writer.join(FLUSH_SECONDS)

    def _drain(self) -> None:
        while line := self._lines.get():
            try:
                os.write(_STANDARD_ERROR, line)  # sys.stderr has a lock, for which Python would wait at exit.
            except OSError:
                self._on_loss()
