"""The one HTTP client for other servers. Its calls run on a background event loop, so that any can be cancelled."""

import asyncio
import json
import logging
import math
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar

import httpx2

from schema_head.model.remote.address import Address
from schema_head.model.remote.faults import Fault, Refusal, failed, fault, read_refusal
from schema_head.model.settings import ENGINE_KEY_VARIABLE, KEY_VARIABLE, Calling
from schema_head.protocol import RequestError, SetupError, parse_json
from schema_head.render.prose import closed

INFO_ROUTE = "/model_info"
SOFTWARE = "schema-head"  # As `x_software` at INFO_ROUTE. Other makers' servers have the same `model_type` as ours.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 30.0  # Unless the server says how long.
LONGEST_RETRY_AFTER_SECONDS = 120.0  # If it asks for more, the work stops.
QUIET_WAIT_SECONDS = 5.0  # A longer wait is announced.
IDLE_SECONDS = 2.0  # Of a kept connection. Engines close theirs after five, and a request could cross that.

_KEY_ADVICE = (
    f" Give its key in ${ENGINE_KEY_VARIABLE} for --model, $SCHEMA_HEAD_ESCALATE_KEY for --escalate-to, "
    "$SCHEMA_HEAD_TEACHER_KEY for --teacher, --api-key for --url, or api_key= in Python."
)
_WITHHELD = f" ${KEY_VARIABLE} was not sent, because the server does not say that it is Schema Head."

Value = TypeVar("Value")

_log = logging.getLogger("schema_head")


@cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    """The background loop of a process. A forked child needs its own, as it inherits no threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="call", daemon=True).start()
    return loop


def _close(loop: asyncio.AbstractEventLoop, http: httpx2.AsyncClient) -> None:
    loop.call_soon_threadsafe(lambda: loop.create_task(http.aclose()))


@dataclass(frozen=True)
class Received:
    body: dict[str, Any]
    sent: float  # On the clock of `time.perf_counter`.
    arrived: float


class Client:
    """Calls one server, a few requests at a time, and retries while it is busy or down.

    No redirect is followed, so a key goes only to the address that was given.
    """

    def __init__(self, address: Address, calling: Calling) -> None:
        self.address, self.calling = address, calling
        lent = calling.lends_key and not (calling.key or address.login)
        key = (os.environ.get(KEY_VARIABLE, "") if lent else calling.key or "").strip()
        self._login = address.login or (key and f"Bearer {key}")
        self._secrets = [secret for secret in (self._login.partition(" ")[2], address.password) if secret]
        self._trusted: bool | None = None if lent and key else True  # None: not known yet.
        self._answered, self._announced_until, self._pid = 0, 0.0, 0
        self._starting = threading.Lock()

    def begin(self, work: Coroutine[Any, Any, Value]) -> Future[Value]:
        """Starts work that uses this client. Cancelling the future hangs up on the server."""
        with self._starting:
            if self._pid != os.getpid():
                self._pid, self._slots = os.getpid(), asyncio.Semaphore(self.calling.concurrency)
                limits = httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
                self._http = httpx2.AsyncClient(base_url=self.address.root, timeout=None, limits=limits)
                self._loop = _loop(self._pid)
                weakref.finalize(self, _close, self._loop, self._http)
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, Value]) -> Value:
        future = self.begin(work)
        try:
            return future.result()
        finally:
            future.cancel()

    async def post(self, route: str, body: Mapping[str, Any], retries: int) -> Received:
        """Posts until it is answered. The request's own fault raises RequestError, and the server's Fault."""
        async with self._slots:
            return await self._call("POST", route, retries, content=json.dumps(body))

    async def page(self, route: str, retries: int = 0, **params: str) -> dict[str, Any]:
        """Fetches what a server may or may not offer, and is empty if it does not. One that is down raises Fault."""
        try:
            return (await self._call("GET", route, retries, params=params)).body
        except RequestError:
            return {}
        except Fault as error:
            if not error.refusal or error.refusal.is_transient:
                raise
            return {}

    def strange(self, what: str, answer: object) -> Fault:
        """The fault of a server that answered with something else than `what`."""
        message = f"{self.address.root} is not {what}: it answered {self._hidden(str(answer))[:80]!r}."
        return fault(message, failed(f"is not {what}"), Refusal(200, "not understood"))

    async def _call(self, method: str, route: str, retries: int, **content: Any) -> Received:
        url, tries, answered = self.address.root, 0, self._answered
        while True:
            wait, tries = min(FIRST_WAIT_SECONDS * 2.0 ** min(tries, 16), LONGEST_WAIT_SECONDS), tries + 1
            refusal = None
            try:
                async with asyncio.timeout(self.calling.timeout):
                    headers, sent = await self._headers(), time.perf_counter()
                    response = await self._http.request(method, route, headers=headers, **content)
            except TimeoutError:
                problem = f"nothing came in {self.calling.timeout:g} seconds"
                public = RequestError("engine_timeout", f"The model's engine is late: {problem}.", status=504)
            except httpx2.RequestError as error:
                problem = self._hidden(f"{type(error).__name__}: {error}".rstrip(": "))
                public = failed(f"gave no answer ({type(error).__name__})")
            else:
                if response.status_code == 200:
                    self._answered += 1
                    return Received(self._parsed(response), sent, time.perf_counter())
                refusal, wait = read_refusal(response, self._hidden), _retry_after(response.headers, wait)
                if own := refusal.of_request():
                    raise own
                advice = self._advice(response)
                problem, public = f"{closed(str(refusal)) if advice else refusal}{advice}", refusal.for_callers(wait)
                # A 401 is not final while the key waits for a server that has yet to say what it is.
                withheld = self._login and "authorization" not in headers and self._trusted is not False
                if not (refusal.is_transient or (refusal.status == 401 and withheld)):
                    raise fault(f"{url} answered {problem}", public, refusal)
                if refusal.status == 429 and answered != self._answered:  # It is busy with our other requests.
                    tries, answered = 1, self._answered
            if wait > LONGEST_RETRY_AFTER_SECONDS:
                raise fault(f"{url} asks to wait {wait:.0f} seconds, so try again later ({problem}).", public, refusal)
            if tries > retries:
                raise fault(f"No answer from {url}{f' in {tries} tries' * (tries > 1)} ({problem}).", public, refusal)
            await self._wait(wait, problem)

    async def _headers(self) -> dict[str, str]:
        """The headers, with the key if it may be sent. For a lent key, the server is first asked what it is."""
        headers = {"content-type": "application/json"}
        if self._trusted is None:
            with suppress(httpx2.RequestError):
                self._trusted = is_ours(await self._http.get(INFO_ROUTE))
        if not (self._login and self._trusted):
            return headers
        if not (self._login.isascii() and self._login.isprintable()):  # httpx2's own message would quote it.
            raise SetupError("The API key cannot be sent: it holds a character that a header cannot.")
        return headers | {"authorization": self._login}

    def _hidden(self, text: str) -> str:
        """A server's words, without the key or the address, should it repeat them."""
        for secret in self._secrets:  # A very short one is part of ordinary words too.
            text = re.sub(re.escape(secret) if len(secret) > 7 else rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text.replace(self.address.host, "its address")

    def _advice(self, response: httpx2.Response) -> str:
        if response.has_redirect_location:
            return " It redirects, and no redirect is followed. Give the address that answers."
        if response.status_code in (401, 403) and not (self._login and self._trusted):
            return _WITHHELD * bool(self._login) + _KEY_ADVICE
        return ""

    async def _wait(self, seconds: float, problem: str) -> None:
        """Waits to try again. A long wait is logged, once for all the requests that share it."""
        if seconds > QUIET_WAIT_SECONDS and (now := time.monotonic()) >= self._announced_until:
            self._announced_until = now + seconds
            _log.warning("Waiting %.0f seconds to ask %s again (%s).", seconds, self.address.root, problem)
        await asyncio.sleep(seconds)

    def _parsed(self, response: httpx2.Response) -> dict[str, Any]:
        with suppress(RequestError):
            if isinstance(body := parse_json(response.content), dict):
                return body
        raise self.strange("a model's server", response.text)


def is_ours(info: httpx2.Response) -> bool | None:
    """Whether a response of INFO_ROUTE comes from Schema Head. None where the server is too busy to say."""
    if info.status_code in (408, 429, 502, 503, 504):
        return None
    with suppress(ValueError, KeyError, TypeError):
        return bool(info.status_code == 200 and info.json()["x_software"] == SOFTWARE)
    return False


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
