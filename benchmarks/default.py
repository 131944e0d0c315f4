"""The bundled models in int8: against float32, and from a start to the first answer."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import psutil

from benchmarks import workloads
from benchmarks.servers import answer, server
from benchmarks.timing import Row, check_equal, duration, faster, medians
from schema_head import HeadScorer, load_scorer

_IMPORTS = "import torch; from transformers import AutoModel, T5EncoderModel"


def _against_float32(name: str, rounds: int, in_bulk: int) -> Iterator[Row]:
    both = [load_scorer(model=name, device="cpu", dtype=dtype)[0] for dtype in ("int8", "float32")]
    single = workloads.sized(both[0], 100, workloads.NOUL)
    calls = [partial(scorer.score, single) for scorer in both]
    medians(calls, 1)
    yield faster(f"`{name}` in int8: one request of 100 tokens", "float32", *medians(calls, rounds))
    if in_bulk:
        bodies = workloads.mixed(both[0], in_bulk, 60, 400, workloads.opinions(1))
        for body, response in zip(bodies, both[0].score_many(bodies), strict=True):
            check_equal(response, both[0].score(body))
        seconds = medians([partial(scorer.score_many, bodies) for scorer in both], 3)
        yield faster(f"`{name}` in int8: bulk scoring, 60 to 400 tokens", "float32", *seconds)


def int8(_: HeadScorer) -> Iterator[Row]:
    return _against_float32("large", 15, 8)


def xl(_: HeadScorer) -> Iterator[Row]:
    """Times `xl` in int8 against float32, which needs 16 GB of memory."""
    return _against_float32("xl", 3, 0)


def start(_: HeadScorer) -> Iterator[Row]:
    """Times a server from its command to its first answer. The median leaves out a first start that fills a cache."""
    rounds = 3
    for name in ("large", "xl"):
        runs = []
        for _round in range(rounds):
            (imports,) = medians([partial(subprocess.run, [sys.executable, "-c", _IMPORTS], check=True)], 1)
            started = time.perf_counter()
            with server("--model", name, "--dtype", "int8") as address, closing(HTTPConnection(address)) as connection:
                answer(connection, {"state": "Hello.", "questions": workloads.NOUL})
                seconds = time.perf_counter() - started
                runs.append((seconds, imports, max(one.memory_info().rss for one in psutil.Process().children())))
        seconds, imports, resident = sorted(runs)[rounds // 2]
        against = f"Importing torch and transformers: {duration(imports)}"
        result = f"{seconds / imports:.2f}x the time; {resident / 1e9:.2f} GB resident"
        yield Row(f"`{name}` in int8: from the command to the first answer", duration(seconds), against, result)
