"""How long the server takes to refuse the costliest requests past each limit, and the memory that it then needs.

python -m benchmarks.refusals
"""

import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.servers import ROUTE, call, poll, resident_megabytes, server
from benchmarks.workloads import NOUL
from schema_head.serving.body import zstd

FULL = 31 * 2**20  # Bytes: just within the limit on a body.


def _body(state: object = "a", questions: object = NOUL, **more: object) -> bytes:
    return json.dumps({"state": state, "questions": questions, **more}, ensure_ascii=False).encode()


def _cases() -> Iterator[tuple[str, bytes]]:
    options = {"type": "choice", "criteria": {f"option {n}": "word " * 5 for n in range(255)}}
    yield "A body that expands to 256 MiB", b" " * 2**28
    yield "Ten million empty arrays", b'{"state": [%s0]}' % (b"[]," * (FULL // 3))
    yield "Half a million strings", _body(["a"] * 500_000)
    yield "Thousands of huge numbers", _body([10**4000] * (FULL // 4003))
    yield "A million levels of nesting", b'{"state": %s%s}' % (b"[" * 2**20, b"]" * 2**20)
    yield "A state of 31 MiB", _body("word " * (FULL // 5))
    yield "Two million characters of words", _body("word " * 400_000)
    yield "Two million characters of one word", _body("a" * 2_000_000)
    yield "Two million characters of Chinese", _body("".join(map(chr, range(0x4E00, 0x9C20))) * 100)
    yield "A hundred thousand bad questions", _body(questions={f"q{n}": {"type": "?"} for n in range(100_000)})
    yield "A hundred thousand unknown options", _body(options=dict.fromkeys(map(str, range(100_000))))
    yield "256 questions of 255 options", _body(questions={f"q{n}": options for n in range(256)})
    yield "A hundred thousand images", _body(images=["data:image/png;base64,AAAA"] * 100_000)
    wordy = {f"q{n}": {"type": "noul", "instructions": f"Is it {n}? " + "word " * 100} for n in range(256)}
    yield "Too much work: 256 questions, 16 rotations", _body("word " * 250, wordy, options={"permutations": 16})


def main() -> None:
    print("| Request | Refusal | Seconds | Peak MB above the idle server's |\n|---|---|---|---|")
    with server("--request-timeout=10") as address, ThreadPoolExecutor() as pool:
        idle = resident_megabytes(address)
        for name, data in _cases():
            packed, stop = zstd.compress(data), threading.Event()
            sizes = pool.submit(poll, lambda: resident_megabytes(address), 0.02, stop)
            started = time.perf_counter()
            status, content = call(address, ROUTE, packed, {"content-encoding": "zstd"})
            taken = time.perf_counter() - started
            stop.set()
            if status not in (413, 422):
                raise RuntimeError(f"{name} got {status}.")
            grown = max([*sizes.result(), resident_megabytes(address)]) - idle
            print(f"| {name} | {status} {json.loads(content)['error']['code']} | {taken:.2f} | {grown:.0f} |")


if __name__ == "__main__":
    main()
