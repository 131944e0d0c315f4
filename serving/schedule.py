"""Which requests are accepted, and which run next. It has no threads and reads no clock.

Work is accepted only if it would be in time when run oldest first. A later job goes ahead of an earlier one only
while that one has time to spare, so no order of arrivals makes an accepted job late.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from schema_head.model.predictor import Logits
from schema_head.protocol import overloaded
from schema_head.scoring.strategy import Plan

SHORT_SECONDS = 1.0  # A job up to this size may interrupt a longer one.
# The rest are shares of the timeout.
MARGIN = 1 / 4  # Kept free before each deadline, since the times are estimates.
EQUAL_SIZE = 1 / 4  # Jobs up to this size are admitted alike, or a flood of small ones would shut the others out.
SHORT_RESERVE = 1 / 20  # Short jobs may queue this much even when long ones fill the server.


@dataclass(eq=False)
class Job:
    work: Plan
    arrived: float
    deadline: float
    future: Future[Logits] = field(default_factory=Future)
    started: bool = False
    spent: float = 0.0


class Schedule:
    def __init__(
        self, seconds: Callable[[Plan], float], fits: Callable[[Sequence[Plan]], bool], timeout: float
    ) -> None:
        self._seconds, self._fits, self._timeout = seconds, fits, timeout
        self._jobs: list[Job] = []

    def unfinished(self) -> list[Job]:
        """The jobs that are neither answered nor cancelled, oldest first."""
        self._jobs = [job for job in self._jobs if not job.future.done()]
        return self._jobs

    def is_short(self, job: Job) -> bool:
        return self._seconds(job.work) <= SHORT_SECONDS

    def remaining(self, job: Job, now: float) -> float:
        return max(0.0, min(self._seconds(job.work) - job.spent, job.deadline - now))

    def _is_giant(self, job: Job) -> bool:
        """Whether a job may be late even alone. An idle server accepts it, but others may overtake it freely."""
        return self._seconds(job.work) > (1 - MARGIN) * self._timeout

    def admit(self, job: Job, now: float) -> None:
        others = [(other, self.remaining(other, now)) for other in self.unfinished()]
        own, backlog = self._seconds(job.work), sum(seconds for _, seconds in others)
        room = job.deadline - now - MARGIN * self._timeout
        excess = backlog + max(own, EQUAL_SIZE * self._timeout) - room
        reserved = (
            self.is_short(job)
            and own + sum(seconds for other, seconds in others if self.is_short(other)) <= SHORT_RESERVE * self._timeout
            and own + sum(seconds for other, seconds in others if not self._is_giant(other)) <= room
        )
        if others and excess > 0 and not reserved:
            raise overloaded(f"The server has about {backlog:.0f} seconds of work queued.", min(excess, backlog))
        self._jobs.append(job)

    def next_batch(self, now: float, *, short_only: bool = False) -> list[Job]:
        batch: list[Job] = []
        ahead, spare = 0.0, math.inf  # The least time that any job which was passed over can spare.
        for job in self.unfinished():
            ahead += (own := self.remaining(job, now))
            eligible = not job.started and own <= spare and (not short_only or self.is_short(job))
            if eligible and self._fits([member.work for member in (*batch, job)]):
                batch.append(job)
                spare -= own
            elif not self._is_giant(job):
                spare = min(spare, job.deadline - MARGIN * self._timeout - now - ahead)
        return batch
