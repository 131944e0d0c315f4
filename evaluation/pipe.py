"""eval-head with `--output -`: a line of JSON for each row, in order, as soon as it is ready. Nothing is kept."""

import json
import os
import queue
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from schema_head.data.records import BadRow, Record, Row
from schema_head.protocol import RequestError
from schema_head.scoring.outcomes import Answerer, Body, Outcome

MOST_ROWS = 256  # That are read ahead, and that are scored together.
TURN_SECONDS = 0.5  # Rows are scored together in about this time, so that the first never waits long for the others.


def pipe(rows: Iterable[Row], answerer: Answerer, options: Body, fewest: int) -> int:
    """Scores the rows, and returns how many failed. `fewest` are scored together if so many are waiting."""
    failed = 0
    try:
        for turn in _turns(rows, fewest):
            for line in _lines(turn, answerer, options):
                failed += "error" in line
                sys.stdout.buffer.write(
                    json.dumps(line, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"
                )
                sys.stdout.buffer.flush()
    except BrokenPipeError:  # The reader has all that it wants. Python would complain of it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return failed


def _turns(rows: Iterable[Row], fewest: int) -> Iterator[list[Row]]:
    """Groups the rows that have arrived. It never waits for a second one, and takes more while the model is quick."""
    arrived, size = queue.Queue[Row | Exception](MOST_ROWS), 1

    def read() -> None:
        try:
            for row in rows:
                arrived.put(row)
            raise EOFError
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, name="input", daemon=True).start()
    while True:
        turn = [arrived.get()]
        with suppress(queue.Empty):
            while len(turn) < size:
                turn.append(arrived.get_nowait())
        began = time.monotonic()
        yield [row for row in turn if not isinstance(row, Exception)]
        if isinstance(turn[-1], EOFError):
            return
        if isinstance(turn[-1], Exception):
            raise turn[-1]
        fitting = int(len(turn) * TURN_SECONDS / max(time.monotonic() - began, 1e-6))
        size = max(fewest, min(MOST_ROWS, 2 * size, fitting))


def _lines(turn: Sequence[Row], answerer: Answerer, options: Body) -> Iterator[dict[str, Any]]:
    places = [at for at, row in enumerate(turn) if isinstance(row, Record)]
    outcomes = iter(answerer(_body(row, options) for row in turn if isinstance(row, Record)))
    ready: dict[int, Outcome] = {}
    for at, row in enumerate(turn):
        while isinstance(row, Record) and at not in ready:
            index, outcome = next(outcomes)
            ready[places[index]] = outcome
        if isinstance(result := ready.pop(at) if isinstance(row, Record) else row, BadRow | RequestError):
            yield {"id": row.id, "error": {"code": result.code, "message": f"{row.place}: {result.message}"}}
        else:
            yield {"id": row.id} | {key: value for key, value in result.response.items() if key != "id"}


def _body(record: Record, options: Body) -> Body:
    return record.body | {"options": (record.body.get("options") or {}) | options} if options else record.body
