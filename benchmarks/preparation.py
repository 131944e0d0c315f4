"""The time that the costliest texts take to parse and encode, and the longest that each holds up other threads.

python -m benchmarks.preparation [--model NAME]
"""

import argparse
import gc
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from starlette.datastructures import Headers

from benchmarks.timing import Json
from benchmarks.workloads import NOUL
from schema_head import HeadScorer, RequestError
from schema_head.model.runtime import tune_process
from schema_head.protocol import Limits
from schema_head.scoring.loading import load
from schema_head.scoring.settings import add_model_flags, settings_from
from schema_head.serving.body import decode_body
from schema_head.serving.policy import CPU_WORK, Policy

LIMITS = Limits(work=CPU_WORK)
TICK_SECONDS = 0.002
RUNS = {
    "combining marks": "\u0301\u0316",
    "Tibetan marks": "\u0f73",
    "spaces": " ",
    "line feeds": "\n",
    "spaced line feeds": " \n",
    "one word": "x",
    "digits": "7",
    "brackets": '")',
    "joiners": "\u200d",
    "spaced joiners": "\u200d ",
    "control characters": "\x01",
    "Chinese": "\u662f",
    "control tokens": "</s>",
    "half emoji": "\ud83d",
}


def bodies() -> Iterator[tuple[str, Json]]:
    sentences = "The pump was checked on the day. " * 600
    for name, unit in RUNS.items():
        for size in (200_000, LIMITS.characters - 50_000):
            text, what = "a." + unit * (size // len(unit)) + "b", f"{size:,} characters of {name}"
            yield f"State: {what}", {"state": text, "questions": NOUL}
            yield f"A long state, then {what}", {"state": sentences + text, "questions": NOUL}
            yield f"Instructions: {what}", {"state": "a", "questions": {"q": {"type": "noul", "instructions": text}}}
    for name, text in (("sentences", sentences), ("sentences and spaces", sentences.replace(". ", "." + " " * 3000))):
        yield (
            f"{name}, 60 levels deep",
            {"state": json.loads('{"a": ' * 60 + json.dumps(text) + "}" * 60), "questions": NOUL},
        )
    yield "2,000 fields", {"state": {f"k{n}": "" for n in range(2000)}, "questions": NOUL}
    yield "250,000 values", {"state": [[]] * 250_000, "questions": NOUL}
    options = {"type": "choice", "criteria": {f"{n}": None for n in range(60)}, "a": 1, "b": 1, "c": 1}
    yield "256 choices on a long state", {"state": sentences, "questions": {f"{n}": options for n in range(256)}}


def prepare(scorer: HeadScorer, data: bytes) -> None:
    with suppress(RequestError):
        scorer.plan(decode_body(data, Headers(), Policy().max_body_bytes), limits=LIMITS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_flags(parser)
    tune_process()
    scorer, rows = load(settings_from(parser.parse_args())), []
    gc.freeze()  # As the server does.
    with ThreadPoolExecutor(1) as thread:
        for name, body in bodies():
            data = json.dumps(body).encode()
            ticks = [time.perf_counter()]
            work = thread.submit(prepare, scorer, data)
            while len(ticks) < 2 or not work.done():
                time.sleep(TICK_SECONDS)
                ticks.append(time.perf_counter())
            work.result()
            rows.append((ticks[-1] - ticks[0], max(map(float.__sub__, ticks[1:], ticks)), name))
    print(f"The worst of {len(rows)} requests:\n\n| Request | Seconds | Longest hold, ms |\n|---|---|---|")
    for seconds, hold, name in dict.fromkeys(sorted(rows)[:-9:-1] + sorted(rows, key=lambda row: -row[1])[:5]):
        print(f"| {name} | {seconds:.2f} | {1000 * hold:.0f} |")


if __name__ == "__main__":
    main()
