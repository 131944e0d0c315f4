"""Turns the bytes of a request into its JSON value, within a size limit."""

import base64
import io
import sys
from collections.abc import AsyncGenerator

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from render.errors import RequestError
from render.images import MAX_IMAGES
from render.strict_json import parse_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 32 * 2**20  # Room for a few photographs in base64.


async def read_bytes(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        _check_size(len(data))
    return bytes(data)


async def decode_body(data: bytes, headers: Headers) -> object:
    encoding = headers.get("content-encoding", "").strip().lower()
    if encoding == "zstd":
        data = await run_in_threadpool(_decompress, data)
    elif encoding not in ("", "identity"):
        raise RequestError(
            "unsupported_encoding", f"Content-Encoding {encoding!r} is not supported; zstd is.", status=415
        )
    if headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await run_in_threadpool(_inline_assets, await _parts(data, headers))
    return await run_in_threadpool(parse_json, data)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RequestError("body_too_large", f"The body is over the limit of {MAX_BODY_BYTES} bytes.", status=413)


def _decompress(data: bytes) -> bytes:
    try:
        with zstd.ZstdFile(io.BytesIO(data)) as file:
            plain = file.read(MAX_BODY_BYTES + 1)
    except (zstd.ZstdError, EOFError) as error:
        raise RequestError("invalid_json", f"The body is not valid zstd: {error}") from None
    _check_size(len(plain))
    return plain


async def _parts(data: bytes, headers: Headers) -> dict[str, bytes]:
    async def stream() -> AsyncGenerator[bytes]:
        yield data

    most = MAX_IMAGES + 1
    try:
        form = await MultiPartParser(
            headers, stream(), max_files=most, max_fields=most, max_part_size=len(data)
        ).parse()
    except (MultiPartException, ValueError) as error:
        raise RequestError("invalid_request", f"The multipart body cannot be read: {error}") from None
    parts = {name: part.encode() if isinstance(part, str) else await part.read() for name, part in form.items()}
    await form.close()
    if len(parts) < len(form.multi_items()):
        raise RequestError("invalid_request", "The multipart body has two parts of one name.")
    return parts


def _inline_assets(parts: dict[str, bytes]) -> object:
    """The JSON request that says the same as the parts."""
    if "request" not in parts:
        raise RequestError("invalid_request", "A multipart body needs its JSON in a part named request.")
    body = parse_json(parts.pop("request"))
    assets = body.get("assets") if isinstance(body, dict) else None
    for placeholder, asset in assets.items() if isinstance(assets, dict) else ():
        if isinstance(asset, dict) and isinstance(name := asset.get("part"), str):
            if name not in parts:
                raise RequestError(
                    "bad_image", f"The body has no part {name!r} for this asset.", f"assets.{placeholder}"
                )
            asset["data_base64"] = base64.b64encode(parts.pop(name)).decode()
    if parts:
        raise RequestError("bad_image", f"No asset names the part {next(iter(parts))!r}.", "assets")
    return body
