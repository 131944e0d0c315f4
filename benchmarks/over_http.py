"""The server on loopback: idle, and with many clients."""

import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

from benchmarks import workloads
from benchmarks.servers import answer, server
from benchmarks.timing import Json, Row, check_equal, duration, medians
from schema_head import HeadScorer

CLIENTS, REQUESTS, ROUNDS = 32, 48, 3


def _flags(base: HeadScorer) -> list[str]:
    return [f"--model={base.models[0].spec.given}", f"--dtype={base.models[0].info.dtype}"]


def idle(base: HeadScorer) -> Iterator[Row]:
    body = workloads.sized(base, 30, workloads.NOUL)
    with server(*_flags(base)) as address, closing(HTTPConnection(address)) as connection:
        calls = partial(answer, connection, body), partial(base.score, body)
        check_equal(*(call() for call in calls))
        served, direct = medians(calls, 100)
    more = f"{1000 * (served - direct):+.1f} ms"
    yield Row("A 30-token request to an idle server", duration(served), f"In process: {duration(direct)}", more)


def _load(address: str, bodies: Sequence[Json]) -> tuple[float, float, list[Json]]:
    """Sends the bodies from many clients. Returns requests a second, the 95th percentile of time, and the responses."""

    def ask(body: Json) -> tuple[float, Json]:
        asked = time.perf_counter()
        with closing(HTTPConnection(address)) as connection:
            response = answer(connection, body)
        return time.perf_counter() - asked, response

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        seconds, responses = zip(*clients.map(ask, bodies), strict=True)
    return len(bodies) / (time.perf_counter() - started), statistics.quantiles(seconds, n=20)[-1], list(responses)


def clients(base: HeadScorer) -> Iterator[Row]:
    bodies = workloads.mixed(base, REQUESTS, 30, 1000, workloads.NOUL)
    flags = _flags(base)
    with server(*flags) as ours, server(*flags, "--request-timeout=3600", module="benchmarks.padded_server") as padded:
        rounds = [(_load(ours, bodies), _load(padded, bodies)) for _ in range(ROUNDS)]
    for (*_, first), (*_, second) in rounds:
        for pair in zip(first, second, strict=True):
            check_equal(*pair)
    (rate, tail), (their_rate, their_tail) = (
        (statistics.median(run[0] for run in runs), statistics.median(run[1] for run in runs))
        for runs in zip(*rounds, strict=True)
    )
    yield Row(
        f"{CLIENTS} clients, 30 to 1,000 tokens",
        f"{rate:.2f} requests/s, p95 {tail:.1f} s",
        f"Padded batches in arrival order: {their_rate:.2f}, p95 {their_tail:.1f} s",
        f"{rate / their_rate:.2f}x as fast",
    )
