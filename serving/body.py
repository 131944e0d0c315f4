"""Turns the bytes of a request into its JSON value, within limits of size."""

import asyncio
import base64
import sys
import zlib
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any

from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from schema_head.protocol import RequestError, limits, parse_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["decode_body", "is_short_json", "read_bytes", "zstd"]

SHORT_BYTES = 1024  # Handing such a body to a thread takes as long as encoding it.
MOST_FRAMES = 16  # Each costs a copy of the rest of the body.

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    **dict.fromkeys(("gzip", "x-gzip"), partial(zlib.decompressobj, 16 + zlib.MAX_WBITS)),
}


async def read_bytes(request: Request, limit: int) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        _check_size(len(data), limit)
    return bytes(data)


def is_short_json(data: bytes, headers: Headers) -> bool:
    return len(data) <= SHORT_BYTES and "content-encoding" not in headers and not _is_multipart(headers)


def _is_multipart(headers: Headers) -> bool:
    return headers.get("content-type", "").lower().startswith("multipart/form-data")


def decode_body(data: bytes, headers: Headers, limit: int) -> object:
    """Decompresses and parses a body. Call it off the event loop, unless the body is short JSON."""
    given = headers.get("content-encoding", "").strip().lower()
    if given in _DECOMPRESSORS:
        data = _decompress(data, given, limit)
    elif given not in ("", "identity"):
        message = f"Content-Encoding {given!r} is not supported; gzip and zstd are."
        raise RequestError("unsupported_encoding", message, status=415)
    if _is_multipart(headers):
        return _inline_assets(asyncio.run(_parts(data, headers)))
    return _parse(data)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RequestError("body_too_large", f"The body is over the limit of {limit} bytes.", status=413)


def _decompress(data: bytes, encoding: str, limit: int) -> bytes:
    plain = bytearray()
    try:
        for _ in range(MOST_FRAMES):
            frame = _DECOMPRESSORS[encoding]()
            plain += frame.decompress(data, limit + 1 - len(plain))
            _check_size(len(plain), limit)
            if not frame.eof:
                raise EOFError("it ends too soon.")
            if not (data := frame.unused_data):
                return bytes(plain)
    except (zstd.ZstdError, zlib.error, EOFError) as error:
        raise RequestError("invalid_json", f"The body is not valid {encoding}: {error}") from None
    raise RequestError("invalid_json", f"The body has over {MOST_FRAMES} {encoding} frames. Compress it as one.")


def _parse(data: bytes) -> object:
    limits.check_bytes(data)
    return parse_json(data)


async def _parts(data: bytes, headers: Headers) -> dict[str, bytes]:
    async def once() -> AsyncGenerator[bytes]:
        yield data

    most = limits.MAX_IMAGES + 1
    try:
        form = await MultiPartParser(headers, once(), max_files=most, max_fields=most, max_part_size=len(data)).parse()
    except (MultiPartException, ValueError) as error:
        raise RequestError("invalid_request", f"The multipart body cannot be read: {error}") from None
    parts = {name: part.encode() if isinstance(part, str) else await part.read() for name, part in form.items()}
    await form.close()
    if len(parts) < len(form.multi_items()):
        raise RequestError("invalid_request", "The multipart body has two parts of one name.")
    return parts


def _inline_assets(parts: dict[str, bytes]) -> object:
    """Returns a multipart body's JSON request, with each asset's bytes put into it as base64."""
    if "request" not in parts:
        raise RequestError("invalid_request", "A multipart body needs its JSON in a part named request.")
    body = _parse(parts.pop("request"))
    assets = body.get("assets") if isinstance(body, dict) else None
    for key, asset in assets.items() if isinstance(assets, dict) else ():
        if isinstance(asset, dict) and isinstance(name := asset.get("part"), str):
            if name not in parts:
                raise RequestError("bad_image", f"The body has no part {name!r} for this asset.", f"assets.{key}")
            asset["data_base64"] = base64.b64encode(parts.pop(name)).decode()
    if parts:
        raise RequestError("bad_image", f"No asset names the part {next(iter(parts))!r}.", "assets")
    return body
