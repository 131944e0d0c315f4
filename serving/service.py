"""The life of a scoring request: receive, plan, run, respond."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from schema_head.model.predictor import Logits
from schema_head.protocol import RequestError, answers, overloaded
from schema_head.protocol.errors import QUICK_WAY, too_large
from schema_head.scoring.routing import UNREADABLE
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.strategy import Plan, Result, Strategy, advance
from schema_head.serving.access import SCOPE_KEY, Entry
from schema_head.serving.batcher import Batcher
from schema_head.serving.body import decode_body, is_short_json, read_bytes
from schema_head.serving.policy import ACCELERATOR_WORK, CPU_WORK, Policy
from schema_head.serving.relay import Relay
from schema_head.serving.wire import Dialect, JsonResponse, error_response

# Two, so that one large body does not hold up the rest. More would only take turns with the event loop.
PARSING_THREADS = 2
UPLOAD_GRACE_SECONDS = 3.0
REPLY_SECONDS = 1.0  # Kept before a deadline, to send the first answer if the second is late.
INLINE_PROBABILITIES, INLINE_TOKENS = 256, 1024  # A smaller response takes less time to build than to hand to a thread.

Value = TypeVar("Value")


Begun = tuple[Strategy, Plan | answers.Response]  # A request's strategy, and its first step.


@dataclass
class Exchange:
    """One request, and how far it has come."""

    entry: Entry
    dialect: Dialect
    deadline: float
    started: float = field(default_factory=time.perf_counter)
    body: Any = None
    small: bool = False  # Its body and its response are both small enough for the event loop.
    steps: list[Plan] = field(default_factory=list)

    def part(self, entry: Entry, body: object) -> "Exchange":
        """The exchange of one of the requests that this one holds."""
        return Exchange(entry, Dialect(), self.deadline, self.started, body, small=True)

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Gives a part's entry its status and time, as the gate does for a whole request."""
        try:
            yield
            self.entry.status = 200
        except RequestError as error:
            self.entry.status, self.entry.error = error.status, error.code
            raise
        finally:
            self.entry.ms = round(1000 * (time.perf_counter() - self.started), 1)

    async def compute(self, work: Callable[..., Value], *args: object) -> Value:
        """Calls `work`, in a thread unless the request is small. Not on a parser, where it would wait its turn."""
        return work(*args) if self.small else await asyncio.to_thread(work, *args)


class Service:
    """Answers the scoring routes."""

    def __init__(
        self, scorer: HeadScorer, batcher: Batcher, policy: Policy, note: Callable[[Exchange, answers.Response], None]
    ) -> None:
        """`note` is shown each answered request."""
        self._scorer, self._batcher, self._policy, self._note = scorer, batcher, policy, note
        work = policy.limits.work or (CPU_WORK if scorer.on_cpu else ACCELERATOR_WORK)
        self.limits = replace(policy.limits, work=work)
        # A few bytes can hold a large image.
        self._text_only = not any(model.info.reads_images for model in scorer.models)
        self.parsers = ThreadPoolExecutor(PARSING_THREADS, "parse")
        # A stalled engine may fill only its share of the queue, so that the other models are still served.
        shares = len({model.remote for model in scorer.loaded})
        self._relays = {
            model: Relay(model.name, model.remote, max(1, policy.max_queue // shares), policy.request_timeout)
            for model in scorer.loaded
            if model.remote
        }
        self._uploads: set[asyncio.Timeout] = set()
        self._last_upload: float | None = None  # On the loop's clock.

    def exchange(self, entry: Entry, dialect: Dialect) -> Exchange:
        return Exchange(entry, dialect, time.monotonic() + self._policy.request_timeout)

    async def answer(self, dialect: type[Dialect], request: Request) -> Response:
        exchange = self.exchange(request.scope[SCOPE_KEY], dialect())

        def begin(data: bytes) -> Begun:
            exchange.body = decode_body(data, request.headers, self._policy.max_body_bytes)
            return self.begin(exchange)

        try:
            async with self.admitted(exchange):
                data = await self.receive(request)
                async with while_connected(request):
                    exchange.small = self._text_only and is_short_json(data, request.headers)
                    begun = begin(data) if exchange.small else await self.parse(begin, data)
                    return await self.finish(exchange, begun, lambda one: JsonResponse(exchange.dialect.response(one)))
        except RequestError as error:
            return error_response(request.scope, error, exchange.dialect)

    def seconds(self, plan: Plan) -> float:
        """The time that a plan is estimated to need on a model here."""
        return 0.0 if plan.model.remote else self._batcher.seconds(plan)

    def queued(self) -> list[tuple[str, float]]:
        """For each unanswered plan: its model's name, and the seconds that it still needs."""
        return self._batcher.queued() + [one for relay in self._relays.values() for one in relay.queued()]

    async def fault(self) -> str | None:
        """Why a served model cannot answer, if so. An engine that is only the second model can be done without."""
        served = [relay for model, relay in self._relays.items() if model in self._scorer.models]
        return self._batcher.fault or next(filter(None, await asyncio.gather(*map(Relay.fault, served))), None)

    def stopping(self) -> None:
        """Gives the bodies that are still arriving a few more seconds. Requests that have arrived are finished."""
        self._last_upload = asyncio.get_running_loop().time() + UPLOAD_GRACE_SECONDS
        for upload in self._uploads:
            upload.reschedule(self._last_upload)

    @asynccontextmanager
    async def admitted(self, exchange: Exchange) -> AsyncIterator[None]:
        """Holds a place in the queue for the block, which must end in time."""
        async with self.in_time(exchange):
            with self._batcher.place():
                yield

    @asynccontextmanager
    async def in_time(self, exchange: Exchange) -> AsyncIterator[None]:
        """Ends the block with a 504 at the request's deadline."""
        try:
            async with asyncio.timeout(exchange.deadline - time.monotonic()):
                yield
        except TimeoutError:
            advice = f" {QUICK_WAY}" * any(map(_reads_long_state, exchange.steps))
            message = f"No answer within {self._policy.request_timeout:g} seconds.{advice}"
            raise RequestError("engine_timeout", message, status=504) from None

    async def receive(self, request: Request) -> bytes:
        self._uploads.add(upload := asyncio.timeout_at(self._last_upload))
        try:
            async with upload:
                return await read_bytes(request, self._policy.max_body_bytes)
        except TimeoutError:
            raise RequestError("stopping", "The server stopped before the body had arrived.", status=503) from None
        finally:
            self._uploads.discard(upload)

    async def parse(self, work: Callable[..., Value], *args: object) -> Value:
        return await asyncio.wrap_future(self.parsers.submit(work, *args))

    def begin(self, exchange: Exchange) -> Begun:
        """Checks and encodes the request."""
        body = exchange.body = exchange.dialect.read(exchange.body)
        strategy = self._scorer.strategy(body, exchange.started, exchange.dialect.limits(self.limits))
        try:
            step = advance(strategy, None)
        except RequestError as error:
            if error.code == UNREADABLE and isinstance(body, dict):
                exchange.entry.model = self._scorer.model_named(body.get("model")).name
            raise
        exchange.small &= isinstance(step, Plan) and _is_small(step)
        return strategy, step

    async def finish(self, exchange: Exchange, begun: Begun, render: Callable[[answers.Response], Value]) -> Value:
        """Runs the request, notes its answers, and renders them."""

        def respond(answered: answers.Response) -> Value:
            try:
                self._note(exchange, answered)
            except Exception:  # A record of the answer is not worth the answer.
                logging.getLogger("schema_head").exception("An answer could not be recorded.")
            return render(answered)

        answered = None
        try:
            answered = await self._run(exchange, *begun)
            return await exchange.compute(respond, answered)
        finally:
            exchange.entry.describe(exchange.steps, answered)

    async def _run(self, exchange: Exchange, strategy: Strategy, step: Plan | answers.Response) -> answers.Response:
        """Runs each step that the strategy asks for, until it gives the answers."""
        while not isinstance(step, answers.Response):
            exchange.steps.append(step)
            if step.spare:
                result = await self._attempt(step, exchange.deadline)
            else:
                result = await self._logits(step, exchange.deadline)
            step = await exchange.compute(advance, strategy, result)
        return step

    async def _logits(self, plan: Plan, deadline: float) -> Logits:
        """Queues one pass and waits for it. A long state or a spare pass that would be late even alone is refused."""
        if relay := self._relays.get(plan.model):
            return await relay.logits(plan, deadline)
        seconds, most = self._batcher.seconds(plan), self._policy.request_timeout
        if plan.encoded.in_windows and not plan.parts and seconds > most:
            raise too_large(f"It would take about {seconds:.0f} seconds, and this server allows {most:g}. {QUICK_WAY}")
        if plan.spare and seconds > deadline - time.monotonic():
            raise overloaded(f"It would need about {seconds:.0f} seconds, more than the request has left.", seconds)
        return await asyncio.wrap_future(self._batcher.submit(plan, deadline))

    async def _attempt(self, step: Plan, deadline: float) -> Result:
        """Runs a step that the request can do without. If it fails or is late, the error is its result."""
        deadline -= min(REPLY_SECONDS, self._policy.request_timeout / 4)
        with suppress(TimeoutError):
            if (seconds := deadline - time.monotonic()) > 0:
                async with asyncio.timeout(seconds):
                    try:
                        return await self._logits(step, deadline)
                    except RequestError as error:
                        return error
        return RequestError("engine_timeout", "The request's time ran out.", status=504)


def _is_small(plan: Plan) -> bool:
    options = sum(len(one.options) for one in plan.request.questions.values())
    return plan.request.options.permutations * options <= INLINE_PROBABILITIES and plan.tokens <= INLINE_TOKENS


def _reads_long_state(step: Plan) -> bool:
    return not step.spare and step.encoded.in_windows


@asynccontextmanager
async def while_connected(request: Request) -> AsyncIterator[None]:
    """Cancels the block if the caller disconnects, which drops its queued work."""

    async def watch() -> None:
        with suppress(Exception):
            await request.receive()  # After the body, only a disconnection can arrive.
        block.reschedule(0)

    try:
        async with asyncio.timeout(None) as block:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        raise ClientDisconnect from None
