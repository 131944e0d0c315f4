"""The route of the playground's Grade view. It runs the faithfulness grader, whose requests queue like any others."""

from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from schema_head.grading.base import signed
from schema_head.grading.faithfulness import Faithfulness, FaithfulnessGrader
from schema_head.protocol import RequestError, Strict
from schema_head.scoring.outcomes import Body, Reply
from schema_head.scoring.strategy import advance
from schema_head.serving.access import SCOPE_KEY, Entry
from schema_head.serving.body import decode_body
from schema_head.serving.service import Exchange, Service, while_connected
from schema_head.serving.wire import Dialect, JsonResponse, error_response

ROUTE = "/playground/grade"

_RESULT = TypeAdapter(Faithfulness)


class _Row(Strict):
    context: str
    answer: str
    question: str = ""
    model: str | None = None


async def grade(service: Service, most_bytes: int, request: Request) -> Response:
    whole = service.exchange(request.scope[SCOPE_KEY], Dialect())
    try:
        async with service.admitted(whole):
            data = await service.receive(request)
            async with while_connected(request):
                row = await service.parse(lambda: _checked(decode_body(data, request.headers, most_bytes)))
                return JsonResponse(await _graded(service, whole, row))
    except RequestError as error:
        return error_response(request.scope, error)


def _checked(body: object) -> _Row:
    try:
        return _Row.model_validate(body)
    except ValidationError:
        raise RequestError("invalid_request", "The body must have a context and an answer, as strings.") from None


async def _graded(service: Service, whole: Exchange, row: _Row) -> dict[str, Any]:
    asking, heard = FaithfulnessGrader().grade(row.model_dump(exclude={"model"})), list[Reply]()
    step = await service.parse(advance, asking, None)
    while not isinstance(step, Faithfulness):
        replies = [
            await _reply(service, whole, body | {"model": row.model, "options": {"evidence": True}}) for body in step
        ]
        heard += replies
        step = await service.parse(advance, asking, replies)
    result = signed(step, heard)
    usage = {"input_tokens": sum(reply.response["usage"]["input_tokens"] for reply in heard)}
    return {**_RESULT.dump_python(result, exclude_none=True), "model": result.model or row.model, "usage": usage}


async def _reply(service: Service, whole: Exchange, body: Body) -> Reply:
    entry = Entry(f"{whole.entry.id}-{len(whole.entry.parts)}", f"{ROUTE} item")
    whole.entry.parts = [*whole.entry.parts, entry]
    with (exchange := whole.part(entry, body)).recorded():
        begun = await service.parse(service.begin, exchange)
        return Reply(await service.finish(exchange, begun, exchange.dialect.response), 0.0)
