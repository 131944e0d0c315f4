"""POST /v1/batch: many requests in one body, each answered as it would be alone."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from schema_head.protocol import RequestError, overloaded
from schema_head.protocol.errors import too_large
from schema_head.protocol.limits import MAX_BATCH
from schema_head.scoring.strategy import Plan
from schema_head.serving.access import SCOPE_KEY, Entry
from schema_head.serving.body import decode_body
from schema_head.serving.policy import Policy
from schema_head.serving.service import Begun, Exchange, Service, while_connected
from schema_head.serving.wire import Dialect, JsonResponse, error_response

ITEM_ROUTE = "/v1/batch item"  # In the log and the metrics, where each request of a batch counts too.
QUEUE_SHARE = 1 / 4  # Of the queue's places: the most batches that are held, and the most of their requests queued.
BACKLOG_SHARE = 1 / 2  # Of the timeout.
PLANNING_SECONDS = 0.02  # For which a batch has a parser, before other bodies get their turn.
WINDOW_SECONDS, RETRY_SECONDS = 2.0, 0.25


@dataclass
class _Item:
    exchange: Exchange
    state: Begun | RequestError | None = None  # None until it is planned.

    @property
    def step(self) -> Plan | None:
        return step if isinstance(self.state, tuple) and isinstance(step := self.state[1], Plan) else None


class _Window:
    """Lets in a few requests at a time, in their order: at most `size`, and about `WINDOW_SECONDS` of work or one."""

    def __init__(self, size: int) -> None:
        self._size, self._places, self._turn = size, asyncio.Semaphore(size), asyncio.Lock()

    @asynccontextmanager
    async def holding(self, seconds: float) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            async with self._turn:
                for _ in range(min(self._size, 1 + int(self._size * seconds / WINDOW_SECONDS))):
                    await held.enter_async_context(self._places)
            yield


class Batches:
    """Feeds the requests of all batches into the queue a few at a time, so a single request waits only for those."""

    def __init__(self, service: Service, policy: Policy, together: int) -> None:
        """`together` is the count of requests that the model runs at once. As many again wait, so it never idles."""
        self._service, self._policy = service, policy
        self._most = max(1, int(QUEUE_SHARE * policy.max_queue))
        self._window, self._held = _Window(min(self._most, 2 * together)), 0
        self._waiting: dict[Plan, float] = {}  # The seconds that each is estimated to need.

    async def answer(self, request: Request) -> Response:
        service, entry = self._service, request.scope[SCOPE_KEY]
        whole = service.exchange(entry, Dialect())
        try:
            with self._holding():
                async with service.admitted(whole):
                    data = await service.receive(request)
                    bodies = await service.parse(self._bodies, data, request)
                    items = [
                        _Item(whole.part(Entry(f"{entry.id}-{n}", ITEM_ROUTE), body)) for n, body in enumerate(bodies)
                    ]
                    await self._plan(items)
                with self._backlog(items):
                    entry.parts = [item.exchange.entry for item in items]
                    async with while_connected(request):
                        results = await asyncio.gather(*map(self._result, items))
            return await asyncio.to_thread(JsonResponse, {"results": results})
        except RequestError as error:
            return error_response(request.scope, error)

    @contextmanager
    def _holding(self) -> Iterator[None]:
        if self._held >= self._most:
            raise overloaded(f"The server already holds {self._held} batches.", 1)
        self._held += 1
        try:
            yield
        finally:
            self._held -= 1

    def _bodies(self, data: bytes, request: Request) -> list[Any]:
        body = decode_body(data, request.headers, self._policy.max_body_bytes)
        if not (isinstance(body, dict) and isinstance(bodies := body.get("requests"), list)):
            raise RequestError(
                "invalid_request", "A batch must be a JSON object with an array of requests.", "requests"
            )
        if other := next((key for key in body if key != "requests"), None):
            raise RequestError("invalid_request", f"A batch has no field {other!r}. Give it in each request.", (other,))
        if len(bodies) > MAX_BATCH:
            message = f"The batch has {len(bodies)} requests and the limit is {MAX_BATCH}. Split it."
            raise RequestError("invalid_request", message, "requests")
        return bodies

    async def _plan(self, items: Sequence[_Item]) -> None:
        """Encodes every request. The batch is refused as soon as their tokens together pass the work limit."""
        remaining, tokens, limit = iter(items), 0, self._service.limits.work

        def some() -> None:
            nonlocal tokens
            stop = time.monotonic() + PLANNING_SECONDS
            for item in remaining:
                try:
                    item.state = self._service.begin(item.exchange)
                except RequestError as error:
                    item.state = error
                if limit and (tokens := tokens + (item.step.encoded.input_tokens if item.step else 0)) > limit:
                    raise too_large(
                        f"The batch has at least {tokens} tokens, and this server's limit is {limit}. Split it."
                    )
                if time.monotonic() > stop:
                    return

        while items and items[-1].state is None:
            await self._service.parse(some)

    @contextmanager
    def _backlog(self, items: Sequence[_Item]) -> Iterator[None]:
        """Counts the batch's work as waiting, or refuses it if that of other batches leaves it too little time."""
        own = {item.step: self._service.seconds(item.step) for item in items if item.step}
        others, most = sum(self._waiting.values()), BACKLOG_SHARE * self._policy.request_timeout
        if others and others + sum(own.values()) > most:
            raise overloaded(f"The server has about {others:.0f} seconds of other batches queued.", others)
        self._waiting |= own
        try:
            yield
        finally:
            for plan in own:
                self._waiting.pop(plan, None)

    async def _result(self, item: _Item) -> dict[str, Any]:
        exchange, step = item.exchange, item.step
        try:
            with exchange.recorded():
                if isinstance(item.state, RequestError):
                    raise item.state
                assert item.state and step
                async with self._service.in_time(exchange), self._window.holding(self._waiting[step]):
                    return await self._when_admitted(exchange, item.state)
        except RequestError as error:
            return {"error": exchange.dialect.error(error)["error"] | {"status": error.status}}
        finally:
            if step:
                self._waiting.pop(step, None)

    async def _when_admitted(self, exchange: Exchange, begun: Begun) -> dict[str, Any]:
        """Runs a request. It waits while the queue is full, or the whole batch would be refused in turn."""
        while True:
            try:
                async with self._service.admitted(exchange):
                    return await self._service.finish(exchange, begun, exchange.dialect.response)
            except RequestError as error:
                if error.status != 429:
                    raise
            await asyncio.sleep(RETRY_SECONDS)
