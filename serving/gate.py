"""Middleware that gives each request an id, normalises its path, checks its key and origin, and records it."""

import hashlib
import secrets
import time
import uuid
from collections.abc import Callable, Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from schema_head.protocol import RequestError
from schema_head.serving.access import SCOPE_KEY, Entry
from schema_head.serving.grading import ROUTE as GRADE_ROUTE
from schema_head.serving.origins import is_local_url, is_loopback
from schema_head.serving.policy import NEEDS_KEY, Policy
from schema_head.serving.wire import error_response

_ID_HEADERS = ("x-typesafe-request-id", "x-request-id")
_EXPOSED = (*_ID_HEADERS, "retry-after")
OWNER_KEY = "schema_head.owner"  # In a request's scope: whether its caller may see this machine's paths.
AUTHORISED_KEY = "schema_head.authorised"  # And whether it has the key, if there is one.


class Gate:
    def __init__(self, app: ASGIApp, routes: Collection[str], policy: Policy, record: Callable[[Entry], None]) -> None:
        self._app, self._routes, self._record, self._origins = app, routes, record, policy.allowed_origins
        self._loopback_only = policy.loopback_only
        # Digests are of one length, so comparing them does not tell the key's.
        self._digest = None if policy.api_key is None else hashlib.sha256(policy.api_key.encode()).digest()
        self._entrance: ASGIApp = self._admit
        if self._origins:  # Outside the key's check, since a browser asks first without the key.
            self._entrance = CORSMiddleware(
                self._admit, self._origins, ("GET", "POST"), ("*",), allow_private_network=True, expose_headers=_EXPOSED
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        path = scope["path"].removeprefix(scope.get("root_path", "")).rstrip("/") or "/"
        entry = Entry(f"req_{uuid.uuid4().hex}", path if path in self._routes else "other")

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                entry.status = message["status"]
                MutableHeaders(scope=message).update(dict.fromkeys(_ID_HEADERS, entry.id))
            await send(message)

        try:
            await self._entrance({**scope, "path": path, "root_path": "", SCOPE_KEY: entry}, receive, send_with_id)
        finally:
            entry.ms = round(1000 * (time.perf_counter() - started), 1)
            self._record(entry)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        authorised, error = self._authorised(headers := Headers(scope=scope)), None
        guarded = scope["path"].startswith("/v1/") or (
            scope["method"] == "POST" and scope["path"] in ("/", GRADE_ROUTE)
        )
        if guarded and self._loopback_only and not is_loopback((scope.get("server") or ["localhost"])[0]):
            # serve-head would not have started, but Ray's proxy listens on an address that a replica is never told.
            message = f"This server has no API key, so it answers only on loopback. To its owner: {NEEDS_KEY}"
            error = RequestError("unauthorized", message, status=401)
        elif guarded and not authorised:
            message = "The API key is missing or wrong. Send it as: Authorization: Bearer <key>"
            error = RequestError("unauthorized", message, status=401)
        elif self._is_foreign_page(scope, headers.get("origin")):
            message = (
                "This server has no API key, so other sites' pages may not use it. Name yours with --allow-origin."
            )
            error = RequestError("forbidden_origin", message, status=403)
        if error:
            await error_response(scope, error)(scope, receive, send)
        else:
            scope[AUTHORISED_KEY] = authorised
            scope[OWNER_KEY] = authorised and is_local_url(f"//{headers.get('host', '')}")
            await self._app(scope, receive, send)

    def _is_foreign_page(self, scope: Scope, origin: str | None) -> bool:
        """Whether another site's page is calling an open server on loopback, as any page in a browser can."""
        if origin is None or self._digest is not None or not is_loopback((scope.get("server") or [""])[0]):
            return False
        return not (is_local_url(origin) or origin in self._origins or "*" in self._origins)

    def _authorised(self, headers: Headers) -> bool:
        if self._digest is None:
            return True
        scheme, _, key = headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(hashlib.sha256(key.strip().encode("latin-1")).digest(), self._digest)
        return matches and scheme.lower() == "bearer"
