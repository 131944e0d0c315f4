"""Sends the default server five times the requests that it can answer, at random times.

python -m benchmarks.overload [--seconds 300]

It fails unless each request gets 429, or the answer that it gets alone.
"""

import argparse
import json
import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import workloads
from benchmarks.servers import ROUTE, call, poll, resident_megabytes, server
from benchmarks.timing import check_equal
from schema_head import load_scorer
from schema_head.model.runtime import tune_process

LOAD, BODIES, PERIODS = 5, 24, 5


def _health_ms(address: str) -> float:
    started = time.perf_counter()
    if (status := call(address, "/health")[0]) != 200:
        raise RuntimeError(f"/health answered {status}.")
    return 1000 * (time.perf_counter() - started)


def _run(address: str, bodies: list[bytes], seconds: float) -> None:
    post = partial(call, address, ROUTE)
    alone = {body: json.loads(post(body)[1]) for body in bodies}

    def ask(body: bytes) -> tuple[int, float]:
        asked = time.perf_counter()
        status, content = post(body)
        if status == 200:
            check_equal(json.loads(content), alone[body])
        return status, time.perf_counter() - asked

    started = time.perf_counter()
    with ThreadPoolExecutor(8) as clients:
        if {status for status, _ in clients.map(ask, bodies)} != {200}:
            raise RuntimeError("The server refused some of eight clients.")
    capacity = len(bodies) / (time.perf_counter() - started)

    rng, stop, sent = random.Random(0), threading.Event(), []
    with ThreadPoolExecutor(512) as clients:  # More than the server holds, so that no arrival waits for an answer.
        health = clients.submit(poll, partial(_health_ms, address), 0.1, stop)
        memory = clients.submit(poll, partial(resident_megabytes, address), 1, stop)
        due = started = time.perf_counter()
        try:
            while (due := due + rng.expovariate(LOAD * capacity)) < started + seconds:
                time.sleep(max(0.0, due - time.perf_counter()))
                sent.append(clients.submit(ask, rng.choice(bodies)))
        finally:
            stop.set()
    rate = sum(one.result()[0] == 200 for one in sent) / (time.perf_counter() - started)
    statuses, sizes = Counter(one.result()[0] for one in sent), memory.result()
    slowest = max(taken for status, taken in (one.result() for one in sent) if status == 200)
    peaks = [max(sizes[n * len(sizes) // PERIODS : (n + 1) * len(sizes) // PERIODS]) for n in range(PERIODS)]
    print(f"Capacity: {capacity:.2f} requests/s. Offered: {len(sent) / seconds:.2f}. Answered: {rate:.2f}.")
    print(f"Statuses: {dict(statuses)}. The slowest answer took {slowest:.0f} s.")
    print(f"/health, 99th percentile: {statistics.quantiles(health.result(), n=100)[-1]:.0f} ms")
    print(f"Peak MB in each of {PERIODS} periods: {', '.join(f'{peak:.0f}' for peak in peaks)}")
    if statuses.keys() - {200, 429}:
        raise RuntimeError("Some requests got neither 200 nor 429.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overload", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    seconds = parser.parse_args().seconds
    tune_process()
    bodies = workloads.mixed(load_scorer(device="cpu")[0], BODIES, 30, 1000, workloads.NOUL)
    with server() as address:
        _run(address, [json.dumps(body).encode() for body in bodies], seconds)


if __name__ == "__main__":
    main()
