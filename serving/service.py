"""One scoring request, from its first byte to its answer or its deadline."""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from render.errors import RequestError
from scoring.scorer import HeadScorer
from serving.access import SCOPE_KEY, Entry
from serving.batcher import Batcher
from serving.body import decode_body, is_short_json, read_bytes
from serving.policy import ACCELERATOR_WORK, CPU_WORK, Policy
from serving.responses import JsonResponse
from serving.runner import Task, task_of

# Two, so that one large body does not hold up the rest. More would only take turns with the event loop.
PARSING_THREADS = 2
INLINE_PROBABILITIES = 256  # A smaller response takes less time to build than to hand to a thread.


class Dialect(Protocol):
    """A request in some wire format, and the way back to that format."""

    @property
    def body(self) -> object: ...

    def response(self, answered: dict[str, Any]) -> dict[str, Any]: ...

    def error(self, error: RequestError) -> RequestError: ...


@dataclasses.dataclass(frozen=True)
class SystemOne:
    body: object

    def response(self, answered: dict[str, Any]) -> dict[str, Any]:
        return answered

    def error(self, error: RequestError) -> RequestError:
        return error


class Service:
    def __init__(self, scorer: HeadScorer, batcher: Batcher[Task], policy: Policy) -> None:
        self._scorer, self._batcher, self._policy = scorer, batcher, policy
        work = policy.limits.work or (CPU_WORK if scorer.on_cpu else ACCELERATOR_WORK)
        self._limits = dataclasses.replace(policy.limits, work=work)
        # A few bytes can hold a large image.
        self._text_only = not any(model.encoder.reads_images for model in scorer.models)
        self.threads = ThreadPoolExecutor(PARSING_THREADS, "parse")

    async def answer(self, read: Callable[[object], Dialect], request: Request) -> Response:
        timeout, started = self._policy.request_timeout, time.perf_counter()
        deadline = time.monotonic() + timeout
        try:
            async with asyncio.timeout(timeout):
                with self._batcher.place():
                    data = await read_bytes(request, self._policy.max_body_bytes)
                    scoring = asyncio.create_task(self._score(read, request, data, started, deadline))
                    return await _unless_caller_leaves(request, scoring)
        except TimeoutError:
            raise RequestError("engine_timeout", f"No answer within {timeout:g} seconds.", status=504) from None

    async def _score(
        self, read: Callable[[object], Dialect], request: Request, data: bytes, started: float, deadline: float
    ) -> Response:
        loop = asyncio.get_running_loop()
        entry: Entry = request.scope[SCOPE_KEY]

        def prepare() -> tuple[Dialect, Task]:
            dialect = read(decode_body(data, request.headers, self._policy.max_body_bytes))
            try:
                return dialect, task_of(self._scorer.plan(dialect.body, started, self._limits))
            except RequestError as error:
                raise dialect.error(error) from None

        inline = self._text_only and is_short_json(data, request.headers)
        dialect, task = prepare() if inline else await loop.run_in_executor(self.threads, prepare)
        plan = task.plan
        entry.model, entry.questions = plan.model.name, len(plan.request.questions)
        logits, batch_requests = await asyncio.wrap_future(self._batcher.submit(task, deadline))

        def respond() -> Response:
            answered = self._scorer.respond(plan, logits)
            answered["metadata"]["batch_requests"] = batch_requests
            entry.input_tokens = plan.encoded.input_tokens
            return JsonResponse(dialect.response(answered))

        options = sum(len(question.options) for question in plan.request.questions.values())
        if options * plan.request.options.permutations <= INLINE_PROBABILITIES:
            return respond()
        return await loop.run_in_executor(self.threads, respond)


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
