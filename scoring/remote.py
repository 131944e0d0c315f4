"""Answers from any System One server."""

import json
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import httpx2

from schema_head.protocol import RequestError, SetupError, parse_json, parse_request
from schema_head.scoring.outcomes import Body, Outcome, Reply

ROUTE, QUESTIONS_ROUTE = "/v1/systemone", "/v1/questions"
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 30.0  # Unless the server says how long.
LONGEST_RETRY_AFTER_SECONDS = 3600.0

_ROW_FAULTS = (400, 413, 422)
_PROBE = {"probe": {"type": "noul", "instructions": "Is this a greeting?"}}


@dataclass
class RemoteScorer:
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
        key = {"authorization": f"Bearer {self.api_key.strip()}"} if self.api_key else {}
        headers, limits = {"content-type": "application/json", **key}, httpx2.Limits(max_connections=self.concurrency)
        try:
            self.client = httpx2.Client(base_url=self.url, headers=headers, timeout=self.timeout, limits=limits)
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise SetupError(f"The URL or the API key cannot be sent: {error}") from None
        weakref.finalize(self, self.client.close)

    def trial(self, questions: Mapping[str, Any] | None = None) -> Reply | None:
        """One small request finds a wrong address or key at once. None: the model answers only other questions."""
        outcome = self._post(threading.Event(), {"state": "Hello.", "questions": questions or _PROBE})
        if isinstance(outcome, RequestError) and (questions or outcome.code != "unknown_question"):
            raise SetupError(f"{self.url} refused a trial request: {outcome}")
        return outcome if isinstance(outcome, Reply) else None

    def questions(self) -> dict[str, Any]:
        """The model's own. Empty where it has none, or the server does not say."""
        with suppress(httpx2.HTTPError, ValueError, KeyError, TypeError):
            response = self.client.get(QUESTIONS_ROUTE, params={"model": self.model}).raise_for_status()
            parse_request({"state": "", "questions": (questions := response.json()["questions"])})
            return dict(questions)
        return {}

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        pool, stopped = ThreadPoolExecutor(self.concurrency), threading.Event()
        try:
            yield from enumerate(pool.map(partial(self._post, stopped), bodies))
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)

    def ask(self, body: Body, seconds: float | None = None) -> Outcome:
        """Any failure is this request's own, and does not name the address. With `seconds`, it is tried once."""
        stopped = threading.Event()
        if seconds is not None:
            stopped.set()
        try:
            return self._post(stopped, body, seconds)
        except SetupError as error:
            return RequestError("no_answer", str(error).replace(self.url, "its server"), status=502)

    def _post(self, stopped: threading.Event, body: Body, seconds: float | None = None) -> Outcome:
        content = json.dumps({**body, "model": self.model})
        for attempt in range(self.retries + 1):
            started, wait = time.perf_counter(), min(FIRST_WAIT_SECONDS * 2.0 ** min(attempt, 16), LONGEST_WAIT_SECONDS)
            try:
                response = self.client.post(ROUTE, content=content, timeout=seconds or self.timeout)
            except httpx2.RequestError as error:
                problem = f"{type(error).__name__}: {error}"
            else:
                if response.status_code == 200:
                    return Reply(self._parsed(response), 1000 * (time.perf_counter() - started))
                refusal = _refusal(response)
                if response.status_code in _ROW_FAULTS or (refusal.code == "scoring_failed" and refusal.field):
                    return refusal
                problem = f"HTTP {response.status_code}: {refusal}"
                if response.status_code < 500 and response.status_code not in (408, 429):
                    raise SetupError(f"{self.url} answered {problem}")
                wait = _retry_after(response.headers, wait)
            if attempt == self.retries or wait > LONGEST_RETRY_AFTER_SECONDS or stopped.wait(wait):
                break
        raise SetupError(f"No answer from {self.url} in {attempt + 1} tries ({problem}).")

    def _parsed(self, response: httpx2.Response) -> dict[str, Any]:
        with suppress(RequestError):
            body = parse_json(response.content)
            if isinstance(body, dict) and "answers" in body and isinstance(body.get("metadata") or {}, dict):
                return body
        raise SetupError(f"{self.url} is not a System One server: it answered {response.text[:80]!r}.")


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _refusal(response: httpx2.Response) -> RequestError:
    with suppress(ValueError, KeyError, TypeError):
        error = response.json()["error"]
        return RequestError(str(error["code"]), str(error["message"]), str(error.get("field") or "") or None)
    return RequestError(f"http_{response.status_code}", " ".join(response.text[:300].split()))


def _retry_after(headers: httpx2.Headers, default: float) -> float:
    """`retry-after-ms`, else `Retry-After` in seconds or as a date."""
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
