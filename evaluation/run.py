"""Scores every row into predictions.jsonl, and goes on from where an earlier run stopped or failed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from rich.progress import Progress

from schema_head.data.outputs import replacing, writing
from schema_head.data.records import BadRow, Record, Row
from schema_head.evaluation.engines import Engine, LocalEngine
from schema_head.evaluation.grading import GradingEngine
from schema_head.evaluation.predictions import (
    Prediction,
    escalation_failed,
    failure,
    is_trained,
    prediction,
    read_predictions,
    remote_second,
)
from schema_head.protocol import SetupError
from schema_head.scoring.outcomes import Body, warnings_of

# Rows are sorted by length within a chunk, and saved chunk by chunk: a kill loses the work of one at most.
CHUNK_ROWS = 128

Rows = Callable[[], Iterable[Row]]
Numbered = tuple[int, Row]


@dataclass
class _Second:
    """A second model on another server, which only its answers identify. Those of one run must agree."""

    identity: dict[str, Any] | None = None
    witness: Numbered | None = None  # A stored row that it answered, until a new answer shows that it is the same.

    def check(self, line: Prediction) -> None:
        if now := remote_second(line):
            if now != (self.identity or now):
                raise SetupError(
                    f"The second model has changed, from {self.identity} to {now}. "
                    "Restore it, or choose another --output."
                )
            self.identity, self.witness = now, None


@dataclass
class _Stored:
    rows: int = 0
    again: set[int] = field(default_factory=set)  # Those whose lines are not final.
    second: _Second = field(default_factory=_Second)


def score_rows(rows: Rows, total: int, engine: Engine, options: Body, path: Path, progress: Progress) -> None:
    retried = path.with_name(f".{path.name}.retried")
    _merge(retried, path)
    stored = _stored(path, rows(), engine, options)
    if stored.again:
        progress.console.print(f"Rows with no final answer, which are asked again: {len(stored.again)}.")
    task = progress.add_task(str(engine.identity["model"]), total=total, completed=stored.rows - len(stored.again))

    def ask(chunk: Sequence[Numbered], done: Callable[[], None]) -> list[Prediction]:
        lines = _lines(chunk, engine, options, done)
        for line in lines:
            stored.second.check(line)
        return lines

    def append(remaining: Iterator[Numbered], target: Path) -> None:
        with writing(path), target.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            while chunk := list(islice(remaining, CHUNK_ROWS)):
                lines = ask(chunk, lambda: progress.advance(task))
                file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
                file.flush()

    if stored.again:
        try:
            append((one for one in enumerate(rows()) if one[0] in stored.again), retried)
        finally:
            _merge(retried, path)
    append(islice(enumerate(rows()), stored.rows, None), path)
    if stored.second.witness:
        ask([stored.second.witness], lambda: None)


def _lines(chunk: Sequence[Numbered], engine: Engine, options: Body, done: Callable[[], None]) -> list[Prediction]:
    """The line of each row. `done` is called as each is finished."""
    records = [(index, row) for index, row in chunk if isinstance(row, Record)]
    lines = {index: failure(index, row) for index, row in chunk if isinstance(row, BadRow)}
    for _ in lines:
        done()
    for place, outcome in engine.outcomes([_body(record, options) for _, record in records]):
        index, record = records[place]
        lines[index] = prediction(index, record, outcome)
        done()
    return [lines[index] for index, _ in chunk]


def _body(record: Record, given: Body) -> Body:
    """Raw logits are asked for where they are of use: to calibrate, and to see what rotation changes."""
    options = dict(record.body.get("options") or {}) | given
    if record.gold or options.get("permutations", 1) > 1:
        options["return_logprobs"] = True
    return record.body | {"options": options} if options else record.body


def _stored(path: Path, rows: Iterable[Row], engine: Engine, options: Body) -> _Stored:
    """Finds the lines that can stay, and removes the rest, such as the half line that a kill may have left."""
    with path.open("a+b") as file:
        file.seek(0)
        ends = [0, *accumulate(len(line) for line in file if line.endswith(b"\n"))]
        file.truncate(ends[-1])
    stored, remaining = _Stored(), iter(rows)
    for index, line in enumerate(read_predictions(path)):
        if line.get("index") != index:
            raise SetupError(f"{path}, line {index + 1} is out of order. Delete it and the lines after it, to resume.")
        row = next(remaining, None)
        if row is None or line["place"].rpartition(", ")[2] != row.place.rpartition(", ")[2]:
            stored.rows = max(0, index - 1)  # An earlier release ended the row before this one elsewhere.
            stored.again.discard(stored.rows)
            break
        stored.rows += 1
        if not _is_final(line, row, engine, options):
            stored.again.add(index)
        elif not stored.second.identity and (second := remote_second(line)):
            # Only a server that gives a fingerprint tells enough to be worth a further call.
            stored.second = _Second(second, (index, row) if second.get("fingerprint") else None)
    os.truncate(path, ends[stored.rows])
    return stored


def _is_final(line: Prediction, row: Row, engine: Engine, options: Body) -> bool:
    """Whether a stored line stands: no escalation failed, and today's release would come to the same."""
    if "error" in line:
        return isinstance(row, BadRow) or line["error"]["code"] != "bad_row"
    if isinstance(row, BadRow) or escalation_failed(response := line["response"]):
        return False
    if isinstance(engine, GradingEngine) and engine.outdates(response):
        return False
    if "x_dtype" in (response.get("metadata") or {}):
        return True
    # It may be of an earlier release, whose default read a long state in part, and which missed some trained rows.
    in_part = any("the others were left out" in warning for warning in warnings_of(response))
    if in_part and _body(row, options).get("options", {}).get("read_all") is not False:
        return False
    return is_trained(response) or not (isinstance(engine, LocalEngine) and engine.was_trained_on(row.request.state))


def _merge(retried: Path, path: Path) -> None:
    """Puts the lines of the rows that were asked again in their places."""
    if retried.exists() and path.exists():
        with retried.open("rb") as file:
            newer = {json.loads(line)["index"]: line for line in file if line.endswith(b"\n")}
        with replacing(path) as partial, path.open("rb") as old, partial.open("wb") as new:
            new.writelines(newer.get(index, line) for index, line in enumerate(old))
    retried.unlink(missing_ok=True)
