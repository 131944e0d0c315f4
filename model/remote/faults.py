"""Turns each engine's own form of an error into ours."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from schema_head.protocol import RequestError, SetupError, overloaded
from schema_head.protocol.errors import too_large

REFUSED = "engine_refused"
QUOTED_CHARACTERS = 300

_TOO_LONG = re.compile(r"context[ _](size|length|window)|exceeds? .*context|too (long|large)|max_tokens_exceeded", re.I)
_NO_MODEL = re.compile(r"\bmodel.*(not[ _]found|not exist)|(unknown|no such|invalid)[ _]model\b", re.I)


def failed(cause: str) -> RequestError:
    return RequestError("engine_failed", f"The model's engine {cause}.", status=502)


class Fault(SetupError):
    """A failure of the server, and not of one request. Its message names the address, and that of `public` does not."""

    public = failed("gave no answer")
    refusal: "Refusal | None" = None  # None where no error came back.

    @property
    def status(self) -> int | None:
        return self.refusal.status if self.refusal else None


def fault(message: str, public: RequestError, refusal: "Refusal | None" = None) -> Fault:
    error = Fault(message)
    error.public, error.refusal = public, refusal
    return error


@dataclass(frozen=True)
class Refusal:
    """A response that is not a success."""

    status: int
    message: str
    code: str = ""
    ours: RequestError | None = None  # The same, if it came in Schema Head's own form.

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}"

    @property
    def lacks_model(self) -> bool:
        """Whether the route is there, and the model is not."""
        return self.status in (400, 404) and any(map(_NO_MODEL.search, (self.code, self.message)))

    @property
    def lacks_route(self) -> bool:
        return self.status in (404, 405, 501) and not self.lacks_model

    @property
    def is_transient(self) -> bool:
        return self.status in (408, 429) or (self.status >= 500 and self.status != 501)

    def of_request(self) -> RequestError | None:
        """The error to give, if the request is at fault and others may still be answered."""
        if self.ours and (self.status in (400, 413, 422) or (self.status >= 500 and self.ours.field)):
            return self.ours
        if self.status not in (400, 413, 422) or self.lacks_model:
            return None
        said = f"It said: {self.message}"
        if self.status == 413:
            return too_large(f"The request has more bytes than the engine takes. Shorten or split it. {said}")
        if _TOO_LONG.search(f"{self.code} {self.message}"):
            return too_large(f"The request is too long for the engine's context. Shorten or split it. {said}")
        return RequestError(REFUSED, f"The engine refused the request. {said}")

    def for_callers(self, wait: float) -> RequestError:
        """What our own callers are told of the server's fault. Its words are left out, as they may name its files."""
        if self.status in (429, 529) or (self.status == 503 and "busy" in self.message):
            return overloaded(f"The model's engine is overloaded (HTTP {self.status}).", wait)
        if self.status in (408, 504):
            return RequestError("engine_timeout", f"The model's engine timed out (HTTP {self.status}).", status=504)
        return failed(f"answered HTTP {self.status}")


def read_refusal(response: httpx2.Response, hide: Callable[[str], str]) -> Refusal:
    """Finds the message in any engine's error. `hide` takes the secrets out of a text."""
    status, error = response.status_code, _innermost(response)
    if not isinstance(error, dict):
        error = {"message": error}
    message = hide(" ".join(str(error.get("message") or error.get("msg") or response.text).split()))
    if isinstance(code := error.get("code"), str) and "field" in error:
        code, field, kind = hide(code), hide(str(error["field"] or "")), hide(str(error.get("type") or ""))
        return Refusal(status, message, code, RequestError(code, message, field or None, status, kind=kind))
    names = " ".join(str(error[key]) for key in ("code", "type", "error_type") if key in error)
    return Refusal(status, message[:QUOTED_CHARACTERS] or response.reason_phrase, names)


def _innermost(response: httpx2.Response) -> Any:
    """The error itself, which engines put under `error`, under `detail`, in a list there, or at the top."""
    with suppress(ValueError, AttributeError, RecursionError):
        body = response.json()
        found = body.get("error") or body.get("detail") or body
        return found[0] if isinstance(found, list) else found
    return None
