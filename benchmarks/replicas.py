"""Two Ray Serve replicas: an evaluation through them, and one of them killed under load. Linux only.

python -m benchmarks.replicas [--model base]

Ray probes outside addresses as it starts, so this runs in a network namespace that has only loopback. The model's
backbone must be downloaded already.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from typesafe_sdk import TypeSafeClient

from benchmarks import workloads
from benchmarks.servers import call
from benchmarks.timing import Json, check_equal

ROOT, BIN = Path(__file__).parent.parent, Path(sys.executable).parent
ADDRESS, CLIENTS = "127.0.0.1:30171", 8
# The namespace of processes takes all of Ray's with it when this one ends.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


def _wait_until(condition: Callable[[], object], what: str) -> None:
    for _ in range(1200):
        with suppress(ConnectionError):
            if condition():
                return
        time.sleep(0.25)
    raise TimeoutError(f"Five minutes passed before {what}.")


def _replicas() -> set[int]:
    found = subprocess.run(["pgrep", "--full", "^ray::ServeReplica"], capture_output=True)
    return set(map(int, found.stdout.split()))


@contextmanager
def _cluster(model: str, scratch: Path) -> Iterator[Callable[[], int]]:
    """Starts Ray, and yields a function that counts the replicas whose log shows an answer."""
    config, log = scratch / "ray.yaml", scratch / "log"
    config.write_text((ROOT / "configs" / "ray.yaml").read_text().replace("large]", f"'{model}']"))
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DEDUP_LOGS": "0", "PYTHONUNBUFFERED": "1"}

    def answering() -> int:
        lines = [line for line in log.read_text().splitlines() if '"input_tokens"' in line]
        return len({line.partition("pid=")[2].partition(")")[0] for line in lines})

    with log.open("w") as output:
        ray = subprocess.Popen([BIN / "serve", "run", config], env=environment, stdout=output, stderr=output)
    try:
        _wait_until(lambda: ray.poll() is not None or call(ADDRESS, "/health")[0] == 200, "Ray answered")
        yield answering
    except BaseException:
        print(log.read_text()[-5000:], file=sys.stderr)
        raise
    finally:
        ray.kill()
        ray.wait()


def _evaluate(output: Path, *flags: str) -> list[Json]:
    example = [ROOT / "examples" / "tickets.csv", "--questions", ROOT / "examples" / "questions.json"]
    command = [BIN / "eval-head", *example, "--text-column=text", "--output", output, *flags]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return [json.loads(line)["response"] for line in (output / "predictions.jsonl").read_text().splitlines()]


def _kill_one(answering: Callable[[], int]) -> None:
    """Kills a replica while clients ask, and raises if the SDK gives up on any request."""
    stop, done = threading.Event(), []

    def ask(state: str) -> Json:
        return dict(client.system_one(state, workloads.NOUL).raw_http_response.json())

    def keep_asking(state: str) -> None:
        first = ask(state)
        while not stop.is_set():
            check_equal(ask(state), first)
            done.append(state)

    with (
        TypeSafeClient(base_url=f"http://{ADDRESS}", api_key="any", timeout=120) as client,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        clients = [pool.submit(keep_asking, "The team replied. " * n) for n in range(1, CLIENTS + 1)]
        try:
            _wait_until(lambda: answering() == 2 and len(done) > 2 * CLIENTS, "both replicas answered")
            os.kill(min(_replicas()), signal.SIGKILL)
            killed, before = time.perf_counter(), len(done)
            _wait_until(lambda: answering() == 3 or any(one.done() for one in clients), "a new replica answered")
            taken = time.perf_counter() - killed
        finally:
            stop.set()
        for one in clients:
            one.result()
    print(f"No request was lost: {len(done) - before} were answered in the {taken:.0f} s until a new replica ran.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replicas", description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    model = args.model
    if not args.isolated:
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, "-m", "benchmarks.replicas", "--isolated", "--model", model])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        local = _evaluate(Path(folder, "local"), "--model", model)
        with _cluster(model, Path(folder)) as answering:
            remote = _evaluate(Path(folder, "remote"), "--url", f"http://{ADDRESS}")
            for pair in zip(local, remote, strict=True):
                check_equal(*pair)
            print(f"The {len(local)} rows evaluated through Ray equal the local ones.")
            _kill_one(answering)


if __name__ == "__main__":
    main()
