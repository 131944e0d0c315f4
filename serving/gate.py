"""What every request passes around routing: a request id, one spelling of the path, the API key, and its record."""

import hashlib
import secrets
import time
import uuid
from collections.abc import Callable, Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from schema_head.protocol import RequestError
from schema_head.serving.access import SCOPE_KEY, Entry
from schema_head.serving.responses import error_response


class Gate:
    def __init__(
        self, app: ASGIApp, routes: Collection[str], api_key: str | None, record: Callable[[Entry], None]
    ) -> None:
        self._app, self._routes, self._record = app, routes, record
        # Digests are of one length, so comparing them does not tell the key's.
        self._digest = None if api_key is None else hashlib.sha256(api_key.encode()).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        app, started = self._app, time.perf_counter()
        path = scope["path"].removeprefix(scope.get("root_path", "")).rstrip("/") or "/"
        entry = Entry(f"req_{uuid.uuid4().hex}", path if path in self._routes else "other")

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                entry.status = message["status"]
                MutableHeaders(scope=message).update({"x-typesafe-request-id": entry.id, "x-request-id": entry.id})
            await send(message)

        if path.startswith("/v1/") and not self._authorised(Headers(scope=scope)):
            message = "The API key is missing or wrong. Send it as: Authorization: Bearer <key>"
            entry.error = "unauthorized"
            app = error_response(RequestError(entry.error, message, status=401))
        try:
            await app({**scope, "path": path, "root_path": "", SCOPE_KEY: entry}, receive, send_with_id)
        finally:
            entry.ms = round(1000 * (time.perf_counter() - started), 1)
            self._record(entry)

    def _authorised(self, headers: Headers) -> bool:
        if self._digest is None:
            return True
        scheme, _, key = headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(hashlib.sha256(key.strip().encode("latin-1")).digest(), self._digest)
        return matches and scheme.lower() == "bearer"
