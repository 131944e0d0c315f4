"""One scoring request, from its first byte to its answer or its deadline."""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from schema_head.model.predictor import Logits
from schema_head.protocol import Limits, RequestError, answers
from schema_head.protocol.errors import QUICK_WAY, too_large
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.strategy import Call, Plan, Result, Step, Strategy, advance
from schema_head.serving.access import SCOPE_KEY, Entry
from schema_head.serving.batcher import Batcher
from schema_head.serving.body import decode_body, is_short_json, read_bytes
from schema_head.serving.decisions import Decision
from schema_head.serving.policy import ACCELERATOR_WORK, CPU_WORK, Policy
from schema_head.serving.responses import JsonResponse

# Two, so that one large body does not hold up the rest. More would only take turns with the event loop.
PARSING_THREADS = 2
UPLOAD_GRACE_SECONDS = 3.0
REPLY_SECONDS = 1.0  # Kept before a deadline, to send the first answer if the second is late.
INLINE_PROBABILITIES = 256  # A smaller response takes less time to build than to hand to a thread.


@dataclasses.dataclass(frozen=True)
class SystemOne:
    """A request in our own wire format, and the way back to it. `Decision` is the same for OpenAI's."""

    body: object

    def limits(self, usual: Limits) -> Limits:
        return usual

    def response(self, answered: answers.Response) -> dict[str, Any]:
        return answered.wire(http=True)

    def error(self, error: RequestError) -> RequestError:
        """DeepEval knows input that is too long only if `detail` is an object. Other callers are promised a list."""
        match self.body:
            case {"state": {"test_case": _}, "questions": {"q_0": _}} if error.code == "too_long":
                error.detail_as_object = True
        return error


Dialect = SystemOne | Decision


class Service:
    def __init__(self, scorer: HeadScorer, batcher: Batcher, policy: Policy) -> None:
        self._scorer, self._batcher, self._policy = scorer, batcher, policy
        work = policy.limits.work or (CPU_WORK if scorer.on_cpu else ACCELERATOR_WORK)
        self._limits = dataclasses.replace(policy.limits, work=work)
        # A few bytes can hold a large image.
        self._text_only = not any(model.info.reads_images for model in scorer.models)
        self.threads = ThreadPoolExecutor(PARSING_THREADS, "parse")
        self._uploads: set[asyncio.Timeout] = set()
        self._last_upload: float | None = None  # On the loop's clock.
        self.callers = ThreadPoolExecutor(policy.max_queue, "call")  # They wait for another server.

    async def answer(self, read: Callable[[object], Dialect], request: Request) -> Response:
        timeout, started = self._policy.request_timeout, time.perf_counter()
        deadline, plans = time.monotonic() + timeout, list[Plan]()
        try:
            async with asyncio.timeout(timeout):
                with self._batcher.place():
                    data = await self._upload(request)
                    scoring = asyncio.create_task(self._score(read, request, data, started, deadline, plans))
                    return await _unless_caller_leaves(request, scoring)
        except TimeoutError:
            advice = f" {QUICK_WAY}" * any(plan.encoded.in_windows for plan in plans)
            raise RequestError("engine_timeout", f"No answer within {timeout:g} seconds.{advice}", status=504) from None

    def stopping(self) -> None:
        """Accepted requests are finished, but a body that is still on its way gets only a little longer."""
        self._last_upload = asyncio.get_running_loop().time() + UPLOAD_GRACE_SECONDS
        for upload in self._uploads:
            upload.reschedule(self._last_upload)

    async def _upload(self, request: Request) -> bytes:
        self._uploads.add(upload := asyncio.timeout_at(self._last_upload))
        try:
            async with upload:
                return await read_bytes(request, self._policy.max_body_bytes)
        except TimeoutError:
            raise RequestError("stopping", "The server stopped before the body had arrived.", status=503) from None
        finally:
            self._uploads.discard(upload)

    async def _score(
        self,
        read: Callable[[object], Dialect],
        request: Request,
        data: bytes,
        started: float,
        deadline: float,
        plans: list[Plan],
    ) -> Response:
        """Adds each plan that the answer waits for to `plans`, so that a timeout can say what took so long."""
        entry: Entry = request.scope[SCOPE_KEY]

        def step(dialect: Dialect, strategy: Strategy, last: Result | None) -> Step | Response:
            try:
                result = advance(strategy, last)
            except RequestError as error:
                raise dialect.error(error) from None
            if not isinstance(result, answers.Response):
                return result
            if entry.escalated is not None:
                entry.escalated = sum(answer.x_model != result.model for answer in result.answers.values())
            entry.input_tokens = result.usage.input_tokens
            return JsonResponse(dialect.response(result))

        def begin() -> tuple[Callable[[Result], Step | Response], Step | Response]:
            dialect = read(decode_body(data, request.headers, self._policy.max_body_bytes))
            go_on = partial(step, dialect, self._scorer.strategy(dialect.body, started, dialect.limits(self._limits)))
            return go_on, go_on(None)

        short = self._text_only and is_short_json(data, request.headers)
        go_on, result = begin() if short else await asyncio.wrap_future(self.threads.submit(begin))
        inline = False
        while not isinstance(result, Response):
            if result.escalates:
                entry.escalated = 0
            if isinstance(result, Call) or result.spare:
                last = await self._if_in_time(result, deadline)
            else:
                plans.append(result)
                asked = result.request
                entry.model, entry.questions = entry.model or result.model.name, entry.questions or len(asked.questions)
                count = asked.options.permutations * sum(len(question.options) for question in asked.questions.values())
                inline = short and count <= INLINE_PROBABILITIES
                last = await self._run(result, deadline)
            # Not on the parsing threads, where finished work would wait behind new bodies.
            result = go_on(last) if inline else await asyncio.to_thread(go_on, last)
        return result

    async def _run(self, plan: Plan, deadline: float) -> Logits:
        """Refuses at once to read a long state whole where even an idle server would be late, as no retry helps."""
        seconds, most = self._batcher.seconds(plan), self._policy.request_timeout
        if plan.encoded.in_windows and not plan.parts and seconds > most:
            raise too_large(f"It would take about {seconds:.0f} seconds, and this server allows {most:g}. {QUICK_WAY}")
        return await asyncio.wrap_future(self._batcher.submit(plan, deadline, spare=plan.spare))

    async def _if_in_time(self, step: Step, deadline: float) -> Result:
        """For a request that has an answer already, which must still be sent before its deadline."""
        deadline -= min(REPLY_SECONDS, self._policy.request_timeout / 4)
        with suppress(TimeoutError):
            if (seconds := deadline - time.monotonic()) > 0:
                async with asyncio.timeout(seconds):
                    if isinstance(step, Call):
                        return await asyncio.wrap_future(self.callers.submit(step.server.ask, step.body, seconds))
                    try:
                        return await self._run(step, deadline)
                    except RequestError as error:
                        return error
        return RequestError("engine_timeout", "The request's time ran out.", status=504)


async def _unless_caller_leaves(request: Request, scoring: "asyncio.Task[Response]") -> Response:
    leaving = asyncio.ensure_future(request.receive())  # After the body, only a disconnection can arrive.
    waited: list[asyncio.Future[Any]] = [scoring, leaving]
    try:
        done, _ = await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
    finally:
        scoring.cancel()
        leaving.cancel()
    if scoring not in done:
        raise ClientDisconnect
    return scoring.result()
