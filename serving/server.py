"""Listening: the socket, uvicorn, and the line that says the server is ready."""

import gc
import json
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from schema_head.protocol import SetupError
from schema_head.serving.origins import is_loopback
from schema_head.serving.policy import NEEDS_KEY

KEEP_ALIVE_SECONDS = 75  # Longer than clients and load balancers keep theirs, so that they close first.
EXIT_SECONDS = 2.0  # For the last responses and log lines, once no request has any time left.


def bind(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    """Claims the port. Call it before the model loads, so that a taken port is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    # On Windows, which alone has the first, the second would let two servers share the port.
    listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.") from None
    if loopback_only and not is_loopback(address := listener.getsockname()[0]):
        listener.close()
        raise SetupError(f"With no API key, anyone who can reach {address} could use this server. {NEEDS_KEY}")
    return listener


def serve(
    app: ASGIApp, listener: socket.socket, facts: dict[str, Any], stopping: Callable[[], None], timeout: float
) -> None:
    """Serves until a signal arrives. Accepted requests then have `timeout` seconds to finish."""
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            print(json.dumps({"serving": url, **facts}), flush=True)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Ends the process whatever it still waits for: a long step of the model, or a stalled caller.
            timer = threading.Timer(timeout + EXIT_SECONDS, os._exit, [0])
            timer.daemon = True
            timer.start()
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
