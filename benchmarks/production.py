"""A fixed-label model behind a server: batches, the log of answers, and a pipe's first answer."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import schema_head
from benchmarks import workloads
from benchmarks.servers import server
from benchmarks.timing import Row, duration, faster, medians
from schema_head import HeadScorer


def production(_: HeadScorer) -> Iterator[Row]:
    texts = workloads.tickets(32)
    with (
        workloads.ticket_model() as folder,
        server(f"--model={folder}") as plain,
        server(f"--model={folder}", f"--log-answers={folder.with_name('answers.jsonl')}") as logging,
    ):
        together, logged = (
            partial(schema_head.load(f"http://{one}").predict, texts, progress=False) for one in (plain, logging)
        )

        def singly() -> None:
            with patch("schema_head.scoring.remote.BATCH_REQUESTS", 1):
                together()

        batched, alone, with_log = medians([together, singly, logged], 5)
        yield faster(
            f"A fixed-label model over HTTP: {len(texts)} texts in batches",
            "Four single requests at a time",
            batched,
            alone,
        )
        yield faster("The same with `--log-answers`", "Without", with_log, batched)
        first, second = sorted(_first_answers(f"http://{plain}") for _ in range(5))[2]
        yield Row(
            "A pipe to it: the first answer",
            duration(first),
            f"The next: {duration(second)}",
            f"{duration(first - second)} to start",
        )


def _first_answers(url: str) -> tuple[float, float]:
    """The seconds from the command to its first answer, and from there to the second."""
    command = [Path(sys.executable).with_name("eval-head"), "-", f"--url={url}", "--output=-"]
    times = [time.perf_counter()]
    usual = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=usual) as process:
        assert process.stdin and process.stdout
        for _ in range(2):
            os.write(process.stdin.fileno(), b"Where is my parcel?\n")
            if b'"answers"' not in process.stdout.readline():
                raise RuntimeError("The pipe gave no answer.")
            times.append(time.perf_counter())
    return times[1] - times[0], times[2] - times[1]
