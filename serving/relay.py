"""Sends plans to one model on another server, past the model's thread, and keeps track of its speed and health."""

import asyncio
import logging
import time

from schema_head.model.kinds.remote import RemotePredictor
from schema_head.model.predictor import Logits
from schema_head.model.remote.faults import Fault
from schema_head.protocol import RequestError, overloaded
from schema_head.scoring.strategy import Plan
from schema_head.serving.runner import HALF_LIFE_SECONDS
from schema_head.serving.schedule import Job, Schedule

CALL_TOKENS = 100  # What a request costs an engine beside its text.
CHECK_SECONDS = 1.0  # The least time between two checks of the engine.
HEALTH_WAIT_SECONDS = 0.5  # A check that takes longer counts from the next call of /health on.

_log = logging.getLogger("schema_head")


class Relay:
    """Admits plans as the batcher does, and runs them side by side. Use it only on the server's event loop."""

    def __init__(self, name: str, predictor: RemotePredictor, places: int, timeout: float) -> None:
        self._name, self._predictor, self._places, self._timeout = name, predictor, places, timeout
        self._schedule = Schedule(self._seconds, lambda _: False, timeout)
        self._held: dict[Job, None] = {}  # The oldest first.
        self._busy = self._done = self._since = 0.0  # Seconds, the tokens read in them, and when those were counted.
        self._suspect, self._down, self._logged = False, "", ""
        self._check: asyncio.Task[None] | None = None
        self._checked = -CHECK_SECONDS

    async def logits(self, plan: Plan, deadline: float) -> Logits:
        """Asks the engine, once. If the caller stops waiting, the engine is hung up on."""
        if len(self._held) >= self._places:
            raise overloaded(f"The server already holds {len(self._held)} requests for this model's engine.", 1)
        job, done = Job(plan, time.monotonic(), deadline), 0.0
        if not self._held:
            self._since = job.arrived
        self._schedule.admit(job, job.arrived)
        self._held[job] = None
        try:
            result = await asyncio.wrap_future(self._predictor.begin(plan.to_run, retry=False))
        except Fault as error:
            self._note(error)
            raise error.public from None
        except asyncio.CancelledError:
            self._suspect = True
            raise
        else:
            done = _tokens(plan)
            if result.remarks:  # It has none if there was nothing to ask.
                self._answers()
            return result
        finally:
            self._busy, self._done = self._measured(done)
            self._since = time.monotonic()
            del self._held[job]
            job.future.cancel()

    def queued(self) -> list[tuple[str, float]]:
        """For each unanswered plan: the model's name, and the seconds that it still needs."""
        return [(self._name, self._schedule.remaining(job, time.monotonic())) for job in self._held]

    async def fault(self) -> str | None:
        """Why the engine cannot answer, if so. It is checked anew, so that its return is seen without any request."""
        if (not self._check or self._check.done()) and time.monotonic() - self._checked >= CHECK_SECONDS:
            self._check, self._checked = asyncio.create_task(self._look()), time.monotonic()
        if self._check:
            await asyncio.wait([self._check], timeout=HEALTH_WAIT_SECONDS)
        return f"{self._name}: {self._down}" if self._down else None

    async def _look(self) -> None:
        """Asks for the engine's list of models or, after a failure, sends a trial. A busy engine is not down."""
        try:
            async with asyncio.timeout(self._timeout):
                await asyncio.wrap_future(self._predictor.check(thorough=(thorough := self._suspect)))
        except TimeoutError:
            self._suspect, self._down = True, f"The model's engine has not answered in {self._timeout:g} seconds."
        except RequestError as error:
            self._down = f"The model's engine fails even its trial request ({error.code})."
        except Fault as error:
            self._note(error)
            if error.public.status == 429:
                self._down = ""
            elif thorough or not error.refusal:  # An error in place of the list leaves it to the next check's trial.
                self._down = error.public.message
        else:
            if thorough:
                self._answers()

    def _note(self, error: Fault) -> None:
        """Logs the cause, which callers are not told, once in a row."""
        self._suspect |= error.public.status != 429
        if str(error) != self._logged:
            self._logged = str(error)
            _log.warning("%s", error)

    def _answers(self) -> None:
        if self._down:  # The time that it was away says nothing of its speed.
            self._busy, self._done, self._since = 0.0, 0.0, time.monotonic()
        self._suspect, self._down, self._logged = False, "", ""

    def _measured(self, more: float) -> tuple[float, float]:
        """The engine's recent busy seconds up to now, and the tokens that it read in them, with `more` added."""
        waited = time.monotonic() - self._since
        kept = 0.5 ** (waited / HALF_LIFE_SECONDS)
        return kept * self._busy + waited, kept * self._done + more

    def _seconds(self, plan: Plan) -> float:
        """Estimates a plan's time as if the oldest ended now. So while the engine stalls, the estimates grow."""
        seconds, tokens = self._measured(_tokens(next(iter(self._held)).work if self._held else plan))
        return _tokens(plan) * seconds / tokens


def _tokens(plan: Plan) -> float:
    return sum(encoded.input_tokens + CALL_TOKENS for encoded in plan.to_run)
