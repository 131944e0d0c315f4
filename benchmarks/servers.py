"""A server of the benchmark's own on loopback, and plain calls to it."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from benchmarks.timing import Json

ROUTE = "/v1/systemone"


@contextmanager
def server(*flags: str, module: str = "serve_head") -> Iterator[str]:
    """Starts a server on a free port, and yields its host and port."""
    command = [sys.executable, "-m", module, "--port=0", "--device=cpu", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout
            if not (ready := process.stdout.readline()):
                raise RuntimeError(f"The server did not start. To see why, run: {' '.join(command)}")
            yield json.loads(ready)["serving"].removeprefix("http://")
        finally:
            process.terminate()


def answer(connection: HTTPConnection, body: Json) -> Json:
    connection.request("POST", ROUTE, json.dumps(body).encode())
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(f"The server answered {response.status}: {response.read()!r}")
    return dict(json.load(response))


def call(
    address: str, path: str, data: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """Sends one request on a new connection: a POST if there is data, and otherwise a GET."""
    with closing(HTTPConnection(address, timeout=600)) as connection:
        connection.request("GET" if data is None else "POST", path, data, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def resident_megabytes(address: str) -> float:
    _, page = call(address, "/metrics")
    return float(page.partition(b"\nprocess_resident_memory_bytes ")[2].split()[0]) / 2**20


def poll(look: Callable[[], float], pause: float, stop: threading.Event) -> list[float]:
    seen = []
    while not stop.wait(pause):
        seen.append(look())
    return seen
