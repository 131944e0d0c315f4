"""JSON responses, and the two error envelopes that clients parse."""

import json
from typing import Any

from starlette.responses import JSONResponse

from schema_head.protocol import RequestError
from schema_head.protocol.errors import QUICK_WAY
from schema_head.serving.schemas import Error, ErrorSummary

# Hosted clients look for these names in `detail`.
_DETAIL_TYPES = {"unauthorized": "authentication_error", "too_long": "max_tokens_exceeded"}


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        # An id may hold half an emoji, which has no UTF-8 form; backslashreplace writes its JSON escape.
        text = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return text.encode("utf-8", "backslashreplace")


def error_response(error: RequestError, path: str) -> JsonResponse:
    detail_type = _DETAIL_TYPES.get(error.code, error.code)
    decisions, message = path.rstrip("/").endswith("/v1/decisions"), error.message
    if decisions and message.endswith(QUICK_WAY):
        message += " This route has no options, so send that request to POST /v1/systemone."
    detail: Any = {"error_type": detail_type, "message": message}
    if error.status == 422 and not error.detail_as_object:
        detail = [{"loc": ["body", *error.path], "msg": message, "type": detail_type}]
    summary = ErrorSummary(code=error.code, message=message, field=error.field, type=error.kind)
    if decisions:
        summary.param = error.field
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(error.retry_after)}}.get(error.status)
    return JsonResponse(Error(error=summary, detail=detail).model_dump(exclude_unset=True), error.status, headers)
