"""Listening: the socket, uvicorn, and the line that says the server is ready."""

import gc
import ipaddress
import json
import socket
import sys
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from schema_head.protocol import SetupError
from schema_head.scoring.settings import KEY_VARIABLE

KEEP_ALIVE_SECONDS = 75  # Longer than clients and load balancers keep theirs, so that they close first.


def bind(host: str, port: int, *, keyed: bool) -> socket.socket:
    """Claim the port before the model loads, so that a taken one is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    # On Windows, which alone has the first, the second would let two servers share the port.
    listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.") from None
    if not keyed and not ipaddress.ip_address(address := listener.getsockname()[0]).is_loopback:
        advice = f"Set ${KEY_VARIABLE} or --api-key."
        print(f"warning: anyone who can reach {address} can use this server. {advice}", file=sys.stderr)
    return listener


def serve(app: ASGIApp, listener: socket.socket, facts: dict[str, Any], stopping: Callable[[], None]) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            print(json.dumps({"serving": url, **facts}), flush=True)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            stopping()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="on",
        loop="asyncio",  # This and h11 are named, so that other installed packages change nothing.
        http="h11",
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    gc.freeze()  # Or each full collection walks all that torch imported, and holds up every thread for 200 ms.
    Server(config).run([listener])
