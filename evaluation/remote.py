"""Answers from any System One server."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from evaluation.engines import Body, Engine, Outcome, Reply
from render.errors import RequestError, SetupError
from render.strict_json import parse_json

ROUTE = "/v1/systemone"
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 30.0  # Unless the server says how long.
LONGEST_RETRY_AFTER_SECONDS = 3600.0

_ROW_FAULTS = (400, 413, 422)
_PROBE = {"state": "Hello.", "questions": {"probe": {"type": "noul", "instructions": "Is this a greeting?"}}}


class RemoteEngine:
    def __init__(self, client: httpx2.Client, url: str, model: str, pool: ThreadPoolExecutor, retries: int) -> None:
        self._client, self._url, self._model, self._pool, self._retries = client, url, model, pool, retries
        self.stopped = threading.Event()
        # One small request finds a wrong address or key at once, and tells which model is there.
        probe = self._post(_PROBE)
        if isinstance(probe, RequestError):
            raise SetupError(f"{url} refused a trial request: {probe}")
        self.identity = self._identity_of(probe.response)

    def answer(self, bodies: Sequence[Body], advance: Callable[[int], None]) -> list[Outcome]:
        outcomes = []
        for outcome in self._pool.map(self._post, bodies):
            if isinstance(outcome, Reply) and (now := self._identity_of(outcome.response)) != self.identity:
                raise SetupError(f"The model at {self._url} changed during the run, from {self.identity} to {now}.")
            outcomes.append(outcome)
            advance(1)
        return outcomes

    def _identity_of(self, response: dict[str, Any]) -> dict[str, Any]:
        metadata = response.get("metadata") or {}
        fingerprint = metadata.get("x_fingerprint")
        return {
            "model": response.get("model") or self._model,
            "fingerprint": fingerprint,
            "temperatures": metadata.get("temperature_by_type") or {},
            # Without a fingerprint, only its address tells one server's model from another's.
            **({} if fingerprint else {"server": self._client.base_url.netloc.decode()}),
        }

    def _post(self, body: Body) -> Outcome:
        content = json.dumps({**body, "model": self._model})
        for attempt in range(self._retries + 1):
            started, wait = time.perf_counter(), min(FIRST_WAIT_SECONDS * 2.0 ** min(attempt, 16), LONGEST_WAIT_SECONDS)
            try:
                response = self._client.post(ROUTE, content=content)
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
                    raise SetupError(f"{self._url} answered {problem}")
                wait = _retry_after(response.headers, wait)
            if attempt == self._retries or wait > LONGEST_RETRY_AFTER_SECONDS or self.stopped.wait(wait):
                break
        raise SetupError(f"No answer from {self._url} in {attempt + 1} tries ({problem}). The same command resumes.")

    def _parsed(self, response: httpx2.Response) -> dict[str, Any]:
        with suppress(RequestError):
            body = parse_json(response.content)
            if isinstance(body, dict) and "answers" in body and isinstance(body.get("metadata") or {}, dict):
                return body
        raise SetupError(f"{self._url} is not a System One server: it answered {response.text[:80]!r}.")


@contextmanager
def remote_engine(
    url: str, model: str, api_key: str | None, concurrency: int, retries: int, timeout: float
) -> Iterator[Engine]:
    if not url.lower().startswith(("http://", "https://")):
        raise SetupError(f"--url must begin with http:// or https://, as in http://{url}")
    root = url.rstrip("/").removesuffix("/systemone").removesuffix("/v1")
    headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {api_key.strip()}"} if api_key else {})
    try:
        client = httpx2.Client(
            base_url=root, headers=headers, timeout=timeout, limits=httpx2.Limits(max_connections=concurrency)
        )
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise SetupError(f"--url or the API key cannot be sent: {error}") from None
    with client, ThreadPoolExecutor(concurrency) as pool:
        engine = RemoteEngine(client, root, model, pool, retries)
        try:
            yield engine
        finally:
            engine.stopped.set()
            pool.shutdown(cancel_futures=True)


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
