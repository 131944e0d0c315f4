"""Serves the playground's files."""

from functools import partial
from importlib.resources import files
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_STATIC = Path(str(files("schema_head.serving") / "static"))
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    # The browser itself then refuses any outside request, and any script that a text might carry.
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def routes() -> list[Route]:
    return [
        Route("/" if path.suffix == ".html" else f"/static/{path.name}", partial(_send, path.read_bytes(), media_type))
        for suffix, media_type in _TYPES.items()
        for path in sorted(_STATIC.glob(f"*{suffix}"))
    ]


async def _send(content: bytes, media_type: str, _: Request) -> Response:
    return Response(content, media_type=media_type, headers=_HEADERS)
