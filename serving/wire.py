"""The System One format over HTTP: how a body is read, and how answers and errors are written."""

import json
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Scope

from schema_head.protocol import Limits, RequestError, Response
from schema_head.protocol.misplaced import unwrapped
from schema_head.serving.access import SCOPE_KEY

# Hosted clients look for these names in `detail`.
_DETAIL_TYPES = {"unauthorized": "authentication_error", "too_long": "max_tokens_exceeded"}


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        # An id may hold half an emoji, which has no UTF-8 form; backslashreplace writes its JSON escape.
        text = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return text.encode("utf-8", "backslashreplace")


class Dialect:
    """Reads one request and writes its response, in our own format. A subclass translates another format."""

    _body: object = None

    def read(self, body: Any) -> object:
        """Returns the System One request that the body holds."""
        self._body = body
        return body

    def limits(self, usual: Limits) -> Limits:
        return usual

    def response(self, answered: Response) -> dict[str, Any]:
        return answered.wire(http=True)

    def error(self, error: RequestError) -> dict[str, Any]:
        """Returns an error's body, which has both of the envelopes that clients parse."""
        summary = {"code": error.code, "message": error.message, "field": error.field, "type": error.kind}
        name, as_list = _DETAIL_TYPES.get(error.code, error.code), error.status == 422
        # DeepEval knows `too_long` only if `detail` is an object, and other callers are promised a list.
        # It sends the TypeSafe SDK's headers, so only the shape of its body tells it apart.
        match error.code, self._body:
            case "too_long", {"state": {"test_case": _}, "questions": {"q_0": _}}:
                as_list = False
        if as_list:
            return {"error": summary, "detail": [{"loc": ["body", *error.path], "msg": error.message, "type": name}]}
        return {"error": summary, "detail": {"error_type": name, "message": error.message}}


class Wrapped(Dialect):
    """`{"inputs": REQUEST}`, as Hugging Face Inference Endpoints sends a request."""

    def read(self, body: Any) -> object:
        return super().read(unwrapped(body))


def error_response(scope: Scope, error: RequestError, dialect: Dialect | None = None) -> JsonResponse:
    """Returns the response to an error, and notes its code in the request's record."""
    scope[SCOPE_KEY].error = error.code
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(error.retry_after)}}.get(error.status)
    return JsonResponse((dialect or Dialect()).error(error), error.status, headers)
