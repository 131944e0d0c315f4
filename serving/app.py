"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from render.errors import RequestError
from scoring.scorer import HeadScorer
from serving import info
from serving.batcher import Batcher
from serving.body import decode_body, read_bytes
from serving.gate import Gate
from serving.responses import JsonResponse, error_response


@dataclass(frozen=True)
class Policy:
    api_key: str | None
    batch_wait_ms: float
    max_queue: int
    request_timeout: float


def create_app(scorer: HeadScorer, policy: Policy) -> ASGIApp:
    batcher = Batcher(scorer.run, scorer.fits, capacity=policy.max_queue, wait_seconds=policy.batch_wait_ms / 1000)

    async def score(request: Request, data: bytes) -> Response:
        started = time.perf_counter()
        with batcher.place():
            plan = await run_in_threadpool(scorer.plan, await decode_body(data, request.headers), started)
            logits, batch_requests = await asyncio.wrap_future(batcher.submit(plan))
            response = await run_in_threadpool(scorer.respond, plan, logits)
        response["metadata"]["batch_requests"] = batch_requests
        return JsonResponse(response)

    async def system_one(request: Request) -> Response:
        scoring = asyncio.create_task(score(request, await read_bytes(request)))
        leaving = asyncio.ensure_future(request.receive())  # After the body, only a disconnection can arrive.
        try:
            waited: list[asyncio.Future[Any]] = [scoring, leaving]
            done, _ = await asyncio.wait(waited, timeout=policy.request_timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            scoring.cancel()
            leaving.cancel()
        if scoring in done:
            return scoring.result()
        if leaving in done:
            raise ClientDisconnect
        raise RequestError("engine_timeout", f"No answer within {policy.request_timeout:g} seconds.", status=504)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with batcher.running():
            yield

    first = scorer.models[0]
    app = Starlette(
        routes=[
            Route("/v1/systemone", system_one, methods=["POST"]),
            _constant("/health", {"status": "ok"}),
            _constant("/v1/models", info.model_list(scorer.models)),
            *(_constant(path, info.model_info(first)) for path in ("/model_info", "/get_model_info")),
            *(
                _constant(path, info.server_info(first, scorer.settings.cache_tokens))
                for path in ("/server_info", "/get_server_info")
            ),
        ],
        exception_handlers=dict.fromkeys((RequestError, HTTPException, ClientDisconnect, Exception), _on_error),
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    return Gate(app, policy.api_key)


def _constant(path: str, body: dict[str, Any]) -> Route:
    async def endpoint(_: Request) -> Response:
        return JsonResponse(body)

    return Route(path, endpoint)


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestError):
        return error_response(error)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=499)  # Nobody is there to read it.
    if isinstance(error, HTTPException):
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        message = f"There is no route {request.method} {request.scope['path']}."
        response = error_response(RequestError(code, message, status=error.status_code))
        response.headers.update(error.headers or {})
        return response
    return error_response(RequestError("scoring_failed", "The server failed. Its log has the cause.", status=500))
