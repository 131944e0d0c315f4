"""Builds the ASGI app and its routes around a scorer."""

import argparse
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from schema_head.model.settings import Calling
from schema_head.model.spec import choose
from schema_head.protocol import RequestError, answers
from schema_head.scoring.loading import load
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.settings import settings_from
from schema_head.serving import grading, info, openapi, playground
from schema_head.serving.access import AccessLog, Entry
from schema_head.serving.answer_log import AnswerLog
from schema_head.serving.batcher import Batcher
from schema_head.serving.batches import Batches
from schema_head.serving.decisions import Decision
from schema_head.serving.gate import AUTHORISED_KEY, OWNER_KEY, Gate
from schema_head.serving.metrics import Metrics
from schema_head.serving.policy import Policy, policy_from
from schema_head.serving.runner import ModelRunner
from schema_head.serving.service import Exchange, Service
from schema_head.serving.wire import Dialect, JsonResponse, Wrapped, error_response


@dataclass(frozen=True)
class App:
    asgi: ASGIApp
    fault: Callable[[], str | None]  # Why this process can no longer answer, if so. An engine has no part in it.
    stopping: Callable[[], None]  # Call it on the event loop, when the server is told to stop.


def start(args: argparse.Namespace) -> tuple[HeadScorer, App]:
    """Loads the models that the flags name, and builds the app. It tunes the whole process."""
    settings, policy = settings_from(args), policy_from(args)
    calling = Calling(concurrency=settings.max_batch_requests, timeout=max(policy.request_timeout, Calling.timeout))
    if not (choice := choose(replace(settings, calling=calling))).runs_here:
        return (scorer := load(settings, choice)), create_app(scorer, policy)

    from schema_head.model.runtime import release_threads, tune_process

    tune_process()
    scorer = load(settings, choice)
    app = create_app(scorer, policy)
    release_threads()
    return scorer, app


def create_app(scorer: HeadScorer, policy: Policy) -> App:
    metrics = Metrics(scorer.loaded)
    log = AccessLog(metrics.lost_lines.inc)
    batcher = Batcher(ModelRunner(scorer, metrics), policy)
    answer_log = AnswerLog(policy.log_answers, metrics.lost_answers.inc) if policy.log_answers else None

    def note(exchange: Exchange, answered: answers.Response) -> None:
        metrics.answers.see(request := exchange.steps[0].request, answered)
        if answer_log:
            answer_log.write(exchange.entry.id, request, answered, own_questions=not exchange.body.get("questions"))

    service = Service(scorer, batcher, policy, note)
    batches = Batches(service, policy, scorer.settings.max_batch_requests)

    own_questions = {model: info.questions(model) for model in scorer.models}

    async def health(_: Request) -> Response:
        if fault := await service.fault():
            raise RequestError("unhealthy", fault, status=503)
        return JsonResponse({"status": "ok"})

    async def metrics_page(request: Request) -> Response:
        page = metrics.page(service.queued(), has_key=request.scope[AUTHORISED_KEY])
        return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def questions(request: Request) -> Response:
        return JsonResponse(own_questions[scorer.model_named(request.query_params.get("model"))])

    def record(entry: Entry) -> None:
        for one in (*entry.parts, entry):
            metrics.request(one)
            log.write(one)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with log.running(), answer_log.running() if answer_log else nullcontext(), service.parsers, batcher.running():
            yield

    first = scorer.models[0]
    routes = [
        Route("/v1/systemone", partial(service.answer, Dialect), methods=["POST"]),
        Route("/v1/batch", batches.answer, methods=["POST"]),
        Route("/v1/decisions", partial(service.answer, Decision), methods=["POST"]),
        Route("/", partial(service.answer, Wrapped), methods=["POST"]),
        Route("/v1/questions", questions),
        Route("/health", health),
        Route("/metrics", metrics_page),
        *_constant(info.model_list(scorer.models), "/v1/models"),
        *_constant(info.model_info(first), "/model_info", "/get_model_info"),
        *_constant(info.server_info(first), "/server_info", "/get_server_info"),
        *_constant(openapi.document(keyed=policy.api_key is not None), "/openapi.json"),
        *playground.routes(),
        Route(grading.ROUTE, partial(grading.grade, service, policy.max_body_bytes), methods=["POST"]),
    ]
    handlers: dict[Any, Any] = dict.fromkeys((RequestError, HTTPException, ClientDisconnect, Exception), _on_error)
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)
    app.router.redirect_slashes = False
    return App(Gate(app, {route.path for route in routes}, policy, record), lambda: batcher.fault, service.stopping)


def _constant(body: dict[str, Any], *paths: str) -> list[Route]:
    """Routes that answer with `body`. Only the server's owner is shown a local `model_path`."""
    local = "model_path" in body and Path(body["model_path"]).exists()
    for_others = body | {"model_path": body["served_model_name"]} if local else body

    async def endpoint(request: Request) -> Response:
        return JsonResponse(body if request.scope[OWNER_KEY] else for_others)

    return [Route(path, endpoint) for path in paths]


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=499)  # Nobody is there to read it.
    headers = None
    if isinstance(error, HTTPException):
        code, headers = "method_not_allowed" if error.status_code == 405 else "not_found", error.headers
        message = f"There is no route {request.method} {request.scope['path']}."
        error = RequestError(code, message, status=error.status_code)
    if not isinstance(error, RequestError):
        error = RequestError("scoring_failed", "The server failed. Its log has the cause.", status=500)
    response = error_response(request.scope, error)
    response.headers.update(headers or {})
    return response
