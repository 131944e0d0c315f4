"""Collects waiting plans into batches, and runs them on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from render.errors import RequestError

Work = TypeVar("Work")
Result = TypeVar("Result")

_log = logging.getLogger("schema_head")


@dataclass(frozen=True, eq=False)
class _Job(Generic[Work, Result]):
    work: Work
    arrived: float = field(default_factory=time.monotonic)
    future: "Future[tuple[Result, int]]" = field(default_factory=Future)


class Batcher(Generic[Work, Result]):
    def __init__(
        self,
        run: Callable[[Sequence[Work]], Result],
        fits: Callable[[Sequence[Work]], bool],
        *,
        capacity: int,
        wait_seconds: float,
    ) -> None:
        self._run, self._fits = run, fits
        self._capacity, self._wait_seconds = capacity, wait_seconds
        self._held = 0
        self._changed = threading.Condition()
        self._queue: list[_Job[Work, Result]] = []
        self._closed = False

    @contextmanager
    def running(self) -> Iterator[None]:
        worker = threading.Thread(target=self._work, name="model", daemon=True)
        worker.start()
        try:
            yield
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify()
            worker.join()

    @contextmanager
    def place(self) -> Iterator[None]:
        """Held from before a request is parsed until it is answered, so that all waiting work is bounded."""
        with self._changed:
            if self._held >= self._capacity:
                message = f"The server already holds {self._capacity} requests. Try again shortly."
                raise RequestError("engine_overloaded", message, status=429)
            self._held += 1
        try:
            yield
        finally:
            with self._changed:
                self._held -= 1
                self._changed.notify()

    def submit(self, work: Work) -> "Future[tuple[Result, int]]":
        """The future gives the batch's result and size. Cancelling it drops work that has not started."""
        job: _Job[Work, Result] = _Job(work)
        with self._changed:
            self._queue = [*self._waiting(), job]
            self._changed.notify()
        return job.future

    def _waiting(self) -> list[_Job[Work, Result]]:
        return [job for job in self._queue if not job.future.cancelled()]

    def _work(self) -> None:
        while (batch := self._next_batch()) is not None:
            if started := [job for job in batch if job.future.set_running_or_notify_cancel()]:
                self._answer(started)

    def _next_batch(self) -> list[_Job[Work, Result]] | None:
        """The oldest job and whatever fits beside it, at once unless other requests are on their way."""
        with self._changed:
            while not self._closed:
                batch: list[_Job[Work, Result]] = []
                rest = []
                for job in self._waiting():
                    if self._fits([member.work for member in (*batch, job)]):
                        batch.append(job)
                    else:
                        rest.append(job)
                remaining = batch[0].arrived + self._wait_seconds - time.monotonic() if batch else None
                if remaining is not None and (rest or remaining <= 0 or self._held <= len(batch)):
                    self._queue = rest
                    return batch
                self._changed.wait(remaining)
        return None

    def _answer(self, batch: Sequence[_Job[Work, Result]]) -> None:
        try:
            result = self._run([job.work for job in batch])
        except Exception as error:
            _log.exception("A batch of %d requests failed.", len(batch))
            message = f"The model failed ({type(error).__name__}). The server's log has the cause."
            for job in batch:
                job.future.set_exception(RequestError("scoring_failed", message, status=500))
        else:
            for job in batch:
                job.future.set_result((result, len(batch)))
