"""The model's thread. It runs the schedule's batches, and keeps one request's fault from the others."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress

from schema_head.model.predictor import Logits
from schema_head.protocol import RequestError, overloaded
from schema_head.scoring.strategy import Plan
from schema_head.serving.policy import Policy
from schema_head.serving.runner import ModelRunner
from schema_head.serving.schedule import Job, Schedule

# Each second of a long batch lets short ones interrupt it for a second. At most this many are saved up.
MOST_CREDIT = 5.0

_log = logging.getLogger("schema_head")


class _Abandoned(Exception):
    """Nobody waits for the batch any longer."""


class Batcher:
    def __init__(self, runner: ModelRunner, policy: Policy) -> None:
        self._runner, self._policy, self.seconds = runner, policy, runner.seconds
        self._schedule = Schedule(runner.seconds, runner.fits, policy.request_timeout)
        self._changed = threading.Condition()
        self._held, self._credit = 0, 0.0
        self._closed = self._broken = False

    @property
    def fault(self) -> str | None:
        if self._closed:
            return "The model's worker has stopped."
        return "The model fails even its trial request." if self._broken else None

    @contextmanager
    def running(self) -> Iterator[None]:
        worker = threading.Thread(target=self._work, name="model", daemon=True)
        worker.start()
        try:
            yield
        finally:
            self._close()
            worker.join()

    @contextmanager
    def place(self) -> Iterator[None]:
        """Holds one of the `max_queue` places, or raises a 429. It bounds the memory of waiting requests."""
        with self._changed:
            if self._held >= self._policy.max_queue:
                raise overloaded(f"The server already holds {self._held} requests.", 1)
            self._held += 1
        try:
            yield
        finally:
            with self._changed:
                self._held -= 1
                self._changed.notify()

    def submit(self, work: Plan, deadline: float) -> Future[Logits]:
        """Queues a plan. The future gives its batch's logits, and cancelling it drops the work by the next pause."""
        job = Job(work, time.monotonic(), deadline)
        with self._changed:
            if self._closed:
                raise _stopped()
            self._schedule.admit(job, job.arrived)
            self._changed.notify()
        return job.future

    def queued(self) -> list[tuple[str, float]]:
        """For each unanswered plan: its model's name, and the seconds that it still needs."""
        with self._changed:
            now = time.monotonic()
            return [(job.work.model.name, self._schedule.remaining(job, now)) for job in self._schedule.unfinished()]

    def _close(self) -> None:
        with self._changed:
            self._closed = True
            for job in self._schedule.unfinished():
                self._settle(job, _stopped())
            self._changed.notify()

    def _settle(self, job: Job, outcome: Logits | RequestError) -> None:
        with suppress(InvalidStateError):  # It was cancelled, or failed when the server stopped.
            if isinstance(outcome, RequestError):
                job.future.set_exception(outcome)
            else:
                job.future.set_result(outcome)

    def _work(self) -> None:
        try:
            while batch := self._next_batch():
                self._answer(batch)
                del batch  # Or an idle server would keep its last requests.
        except BaseException:
            _log.exception("The model's worker died.")
        finally:
            self._close()

    def _next_batch(self) -> list[Job]:
        """Waits for the oldest job and whatever fits beside it. It lingers only if other requests are on their way."""
        with self._changed:
            while not self._closed:
                now = time.monotonic()
                batch = self._schedule.next_batch(now)
                wait = batch[0].arrived + self._policy.batch_wait_ms / 1000 - now if batch else None
                if wait is not None and (wait <= 0 or not len(self._schedule.unfinished()) == len(batch) < self._held):
                    return batch
                self._changed.wait(wait)
        return []

    def _answer(self, batch: Sequence[Job], *, interruptible: bool = True) -> None:
        """Runs a batch. If it fails its halves are run, until the request at fault is alone or they fit in memory."""
        for job in batch:
            job.started = True
        if not (batch := [job for job in batch if not job.future.done()]):
            return
        long = interruptible and not all(map(self._schedule.is_short, batch))
        resumed = time.monotonic()

        def pause() -> None:
            nonlocal resumed
            if all(job.future.done() for job in batch):
                raise _Abandoned
            if long:
                self._account(batch, time.monotonic() - resumed)
                self._overtake()
                resumed = time.monotonic()

        try:
            result = self._runner.run([job.work for job in batch], pause)
        except _Abandoned:
            return
        except Exception as error:
            _log.exception("A batch of %d failed.", len(batch))
            cause = type(error).__name__
        else:
            self._broken = False
            if long:
                self._account(batch, time.monotonic() - resumed)
            for job in batch:
                self._settle(job, result)
            return
        # Outside the handler, whose traceback holds the failed pass's tensors.
        self._broken = not self._runner.recover()
        if len(batch) == 1:
            message = f"The model failed ({cause}). The server's log has the cause."
            self._settle(batch[0], RequestError("scoring_failed", message, status=500))
        else:
            for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                self._answer(half, interruptible=interruptible)

    def _account(self, batch: Sequence[Job], seconds: float) -> None:
        self._credit = min(MOST_CREDIT, self._credit + seconds)
        for job in batch:
            job.spent += seconds / len(batch)

    def _overtake(self) -> None:
        """Runs short batches in a long one's pause, while there is credit for them."""
        while self._credit >= 0:
            started = time.monotonic()
            with self._changed:
                short = self._schedule.next_batch(started, short_only=True)
            if not short:
                return
            self._answer(short, interruptible=False)
            self._credit -= time.monotonic() - started


def _stopped() -> RequestError:
    return RequestError("scoring_failed", "The model's worker has stopped. The server's log has the cause.", status=500)
