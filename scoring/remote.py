"""Gets answers from any System One server."""

import json
import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import httpx2

from schema_head.model.settings import is_url
from schema_head.protocol import RequestError, SetupError, parse_json, parse_questions
from schema_head.scoring.outcomes import Body, Outcome, Reply
from schema_head.scoring.settings import KEY_VARIABLE
from schema_head.scoring.threads import in_threads

ROUTE, QUESTIONS_ROUTE, INFO_ROUTE = "/v1/systemone", "/v1/questions", "/model_info"
SOFTWARE = "schema-head"  # As `x_software` at INFO_ROUTE. Other makers' servers have the same `model_type` as ours.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 30.0  # Unless the server says how long.
LONGEST_RETRY_AFTER_SECONDS = 120.0  # If it asks for more, the work stops.
QUIET_WAIT_SECONDS = 5.0  # A longer wait is announced.

_ROW_FAULTS = (400, 413, 422)
_PROBE = {"probe": {"type": "noul", "instructions": "Is this a greeting?"}}
_WITHHELD = (
    f" ${KEY_VARIABLE} was not sent, because the server does not say that it is Schema Head. Give its key as "
    "--api-key, api_key= or, for a teacher, $SCHEMA_HEAD_TEACHER_KEY."
)

_log = logging.getLogger("schema_head")


@dataclass
class RemoteScorer:
    """A client that asks a System One server, and retries while it is busy or down.

    `api_key` is always sent, unless it is empty. None sends $SCHEMA_HEAD_API_KEY, but only to our own server.
    No redirect is followed, so a key goes only to the address that was given.
    """

    url: str
    model: str
    api_key: str | None = field(repr=False)
    concurrency: int = 4
    retries: int = 8
    timeout: float = 130.0  # Above the server's own, whose 504 says more.

    def __post_init__(self) -> None:
        if not is_url(self.url):
            raise SetupError(f"--url must begin with http:// or https://, as in http://{self.url}")
        self.url = self.url.rstrip("/").removesuffix("/systemone").removesuffix("/v1")
        self._key = (os.environ.get(KEY_VARIABLE, "") if self.api_key is None else self.api_key).strip()
        self._trusted: bool | None = None if self._key and self.api_key is None else True  # None: not known yet.
        self._answered, self._announced_until = 0, 0.0
        headers, limits = {"content-type": "application/json"}, httpx2.Limits(max_connections=self.concurrency)
        try:
            self.client = httpx2.Client(base_url=self.url, headers=headers, timeout=self.timeout, limits=limits)
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise SetupError(f"The URL cannot be sent: {error}") from None
        weakref.finalize(self, self.client.close)

    def _authorization(self, timeout: float) -> dict[str, str]:
        """Returns the key's header, if it may be sent. Until the server has said what it is, it is asked first."""
        if self._trusted is None:
            with suppress(httpx2.RequestError):
                self._trusted = _is_ours(self.client.get(INFO_ROUTE, timeout=timeout))
        if not (self._key and self._trusted):
            return {}
        if not (self._key.isascii() and self._key.isprintable()):  # httpx2's own message would quote it.
            raise SetupError("The API key cannot be sent: it holds a character that a header cannot.")
        return {"authorization": f"Bearer {self._key}"}

    def trial(self, questions: Mapping[str, Any] | None = None) -> Reply | None:
        """Sends one small request, to find a wrong address or key. None: the model takes only its own questions."""
        outcome = self._post({"state": "Hello.", "questions": questions or _PROBE}, threading.Event())
        if isinstance(outcome, RequestError) and (questions or outcome.code != "unknown_question"):
            raise SetupError(f"{self.url} refused a trial request: {outcome}")
        return outcome if isinstance(outcome, Reply) else None

    def questions(self) -> dict[str, Any]:
        """Fetches a fixed-label model's questions. Empty where it has none, or the server does not say."""
        with suppress(ValueError, KeyError):
            parse_questions(questions := self._own()["questions"])
            return dict(questions)
        return {}

    def text_columns(self) -> tuple[str, ...]:
        """Fetches the names of the columns that the model was trained on. Empty where the server does not say."""
        columns = self._own().get("x_text_columns")
        return tuple(map(str, columns)) if isinstance(columns, list) else ()

    def _own(self) -> dict[str, Any]:
        with suppress(httpx2.HTTPError, ValueError, TypeError):
            headers = self._authorization(self.timeout)
            response = self.client.get(QUESTIONS_ROUTE, params={"model": self.model}, headers=headers)
            return dict(response.raise_for_status().json())
        return {}

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        stopped = threading.Event()
        try:
            with closing(in_threads(partial(self._post, stopped=stopped), bodies, self.concurrency)) as outcomes:
                yield from enumerate(outcomes)
        finally:
            stopped.set()

    def ask(self, body: Body, seconds: float | None = None) -> Outcome:
        """Sends one request; with `seconds`, only once. Any failure is returned, without the server's address."""
        try:
            return self._post(body, threading.Event(), seconds)
        except SetupError as error:
            return RequestError("no_answer", str(error).replace(self.url, "its server"), status=502)

    def _post(self, body: Body, stopped: threading.Event, seconds: float | None = None) -> Outcome:
        """Posts until it is answered or `stopped`. It returns the request's own fault, and raises the server's."""
        content, timeout = json.dumps({**body, "model": self.model}), seconds or self.timeout
        tries, retries, answered = 0, 0 if seconds else self.retries, self._answered
        while True:
            wait, tries = min(FIRST_WAIT_SECONDS * 2.0 ** min(tries, 16), LONGEST_WAIT_SECONDS), tries + 1
            try:
                headers, started = self._authorization(timeout), time.perf_counter()
                response = self.client.post(ROUTE, content=content, headers=headers, timeout=timeout)
            except httpx2.RequestError as error:
                problem = f"{type(error).__name__}: {error}"
            else:
                if response.status_code == 200:
                    self._answered += 1
                    return Reply(self._parsed(response), 1000 * (time.perf_counter() - started))
                refusal = _refusal(response)
                if response.status_code in _ROW_FAULTS or (refusal.code == "scoring_failed" and refusal.field):
                    return refusal
                problem = f"HTTP {response.status_code}: {refusal}{self._advice(response)}"
                # A 401 is not final while the key waits for a server that has yet to say what it is.
                early = response.status_code == 401 and self._key and not headers and self._trusted is not False
                if response.status_code < 500 and response.status_code not in (408, 429) and not early:
                    raise SetupError(f"{self.url} answered {problem}")
                if response.status_code == 429 and answered != self._answered:  # It is busy with our other requests.
                    tries, answered = 1, self._answered
                wait = _retry_after(response.headers, wait)
            if wait > LONGEST_RETRY_AFTER_SECONDS:
                raise SetupError(f"{self.url} asks to wait {wait:.0f} seconds, so try again later ({problem}).")
            if tries > retries or stopped.is_set() or self._stops_while_waiting(stopped, wait, problem):
                raise SetupError(f"No answer from {self.url} in {tries} tries ({problem}).")

    def _advice(self, response: httpx2.Response) -> str:
        if response.has_redirect_location:
            return " It redirects, and no redirect is followed. Give the address that answers."
        return _WITHHELD if response.status_code in (401, 403) and not self._trusted else ""

    def _stops_while_waiting(self, stopped: threading.Event, seconds: float, problem: str) -> bool:
        """Waits, and says whether it was stopped. A long wait is logged, once for all the requests that share it."""
        if seconds > QUIET_WAIT_SECONDS and (now := time.monotonic()) >= self._announced_until:
            self._announced_until = now + seconds
            _log.warning("Waiting %.0f seconds to ask %s again (%s).", seconds, self.url, problem)
        return stopped.wait(seconds)

    def _parsed(self, response: httpx2.Response) -> dict[str, Any]:
        with suppress(RequestError):
            body = parse_json(response.content)
            if isinstance(body, dict) and "answers" in body and isinstance(body.get("metadata") or {}, dict):
                return body
        raise SetupError(f"{self.url} is not a System One server: it answered {response.text[:80]!r}.")


def _is_ours(info: httpx2.Response) -> bool | None:
    """Whether a response of INFO_ROUTE comes from Schema Head. None where the server is too busy to say."""
    if info.status_code in (408, 429, 502, 503, 504):
        return None
    with suppress(ValueError, KeyError, TypeError):
        return bool(info.status_code == 200 and info.json()["x_software"] == SOFTWARE)
    return False


def _refusal(response: httpx2.Response) -> RequestError:
    with suppress(ValueError, KeyError, TypeError):
        error = response.json()["error"]
        return RequestError(str(error["code"]), str(error["message"]), str(error.get("field") or "") or None)
    return RequestError(f"http_{response.status_code}", " ".join(response.text[:300].split()))


def _retry_after(headers: httpx2.Headers, default: float) -> float:
    """The seconds to wait: from `retry-after-ms`, else from `Retry-After` as a number or a date."""
    readers: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readers:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):
                return max(0.0, seconds)
    return default
