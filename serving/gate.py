"""What every request passes before routing: a request id, one spelling of the path, and the API key."""

import secrets
import uuid

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from render.errors import RequestError
from serving.responses import error_response


class Gate:
    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._api_key = api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["x-typesafe-request-id"] = f"req_{uuid.uuid4().hex}"
            await send(message)

        app, path = self._app, scope["path"].rstrip("/") or "/"
        if path.startswith("/v1/") and not self._authorised(Headers(scope=scope)):
            message = "The API key is missing or wrong. Send it as: Authorization: Bearer <key>"
            app = error_response(RequestError("unauthorized", message, status=401))
        await app({**scope, "path": path}, receive, send_with_id)

    def _authorised(self, headers: Headers) -> bool:
        if self._api_key is None:
            return True
        scheme, _, key = headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(key.strip().encode("latin-1"), self._api_key.encode())
        return matches and scheme.lower() == "bearer"
