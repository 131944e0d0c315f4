"""Scores every row into predictions.jsonl, and goes on from where an earlier run stopped or failed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
    escalation_of,
    failure,
    prediction,
    read_predictions,
)
from schema_head.model.legacy.rows import is_misplaced, is_outdated
from schema_head.protocol import SetupError
from schema_head.scoring.outcomes import Body

# Rows are sorted by length within a chunk, and saved chunk by chunk: a kill loses the work of one at most.
CHUNK_ROWS = 128

Rows = Callable[[], Iterable[Row]]
Numbered = tuple[int, Row]


@dataclass
class _Second:
    """Notices a change of a second model on another server, which only its answers identify."""

    identity: dict[str, Any] | None = None
    witness: Numbered | None = None  # A stored row that it answered. That is asked again if no new row reaches it.

    def check(self, lines: Iterable[Prediction]) -> None:
        for now in filter(None, map(_remote_second, lines)):
            if now != (self.identity or now):
                raise SetupError(
                    f"The second model has changed, from {self.identity} to {now}. "
                    "Restore it, or choose another --output."
                )
            self.identity, self.witness = now, None


def _remote_second(line: Prediction) -> dict[str, Any] | None:
    return escalation_of(line.get("response", {})).get("remote")


def score_rows(rows: Rows, total: int, engine: Engine, options: Body, path: Path, progress: Progress) -> None:
    """Gives every row a line in `path`. Of the lines that are there already, the final ones stay."""
    retried = path.with_name(f".{path.name}.retried")
    _merge(retried, path)
    stored, again, second = _stored(path, rows(), engine, options)
    if again:
        progress.console.print(f"Rows with no final answer, which are asked again: {len(again)}.")
    task = progress.add_task(str(engine.identity["model"]), total=total, completed=stored - len(again))

    def append(remaining: Iterator[Numbered], target: Path) -> None:
        with writing(path), target.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            while chunk := list(islice(remaining, CHUNK_ROWS)):
                lines = []
                for line in _lines(chunk, engine, options):
                    lines.append(line)
                    progress.advance(task)
                lines.sort(key=lambda line: line["index"])
                second.check(lines)
                file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
                file.flush()

    if again:
        try:
            append((one for one in enumerate(rows()) if one[0] in again), retried)
        finally:
            _merge(retried, path)
    append(islice(enumerate(rows()), stored, None), path)
    if second.witness:
        second.check(_lines([second.witness], engine, options))


def _lines(chunk: Sequence[Numbered], engine: Engine, options: Body) -> Iterator[Prediction]:
    """Yields each row's line as soon as it is finished."""
    yield from (failure(index, row) for index, row in chunk if isinstance(row, BadRow))
    records = [(index, row) for index, row in chunk if isinstance(row, Record)]
    for place, outcome in engine.outcomes([_body(record, options) for _, record in records]):
        yield prediction(*records[place], outcome)


def _body(record: Record, given: Body) -> Body:
    """A record's request, with the run's options. It asks for raw logits where calibration or rotation needs them."""
    options = dict(record.body.get("options") or {}) | given
    if record.gold or options.get("permutations", 1) > 1:
        options["return_logprobs"] = True
    return record.body | {"options": options} if options else record.body


def _stored(path: Path, rows: Iterable[Row], engine: Engine, options: Body) -> tuple[int, set[int], _Second]:
    """Cuts off the lines that cannot stay, such as the half line that a kill may have left.

    Returns how many are left, the indices of those that are not final, and the second model that answered them.
    """
    with path.open("a+b") as file:
        file.seek(0)
        ends = [0, *accumulate(len(line) for line in file if line.endswith(b"\n"))]
        file.truncate(ends[-1])
    count, again, second, remaining = len(ends) - 1, set[int](), _Second(), iter(rows)
    for index, line in enumerate(read_predictions(path)):
        if line.get("index") != index:
            raise SetupError(f"{path}, line {index + 1} is out of order. Delete it and the lines after it, to resume.")
        if (row := next(remaining, None)) is None or is_misplaced(line, row.place):
            again.discard(count := max(0, index - 1))  # The row before this one ended elsewhere, so it goes too.
            break
        if not _is_final(line, row, engine, options):
            again.add(index)
        elif not second.identity and (identity := _remote_second(line)):
            # Only a server that gives a fingerprint tells enough to be worth a further call.
            second = _Second(identity, (index, row) if identity.get("fingerprint") else None)
    os.truncate(path, ends[count])
    return count, again, second


def _is_final(line: Prediction, row: Row, engine: Engine, options: Body) -> bool:
    """Whether a stored line stands: no escalation failed, and today's release and grader would come to the same."""
    if isinstance(row, BadRow):
        return "error" in line
    if response := line.get("response"):
        superseded = isinstance(engine, GradingEngine) and not engine.grading.would_repeat(line)
        if superseded or escalation_failed(response):
            return False
    trained = isinstance(engine, LocalEngine) and engine.was_trained_on(row.request.state)
    return not is_outdated(line, _body(row, options), trained=trained)


def _merge(retried: Path, path: Path) -> None:
    """Puts the lines of the rows that were asked again in their places."""
    if retried.exists() and path.exists():
        with retried.open("rb") as file:
            newer = {json.loads(line)["index"]: line for line in file if line.endswith(b"\n")}
        with replacing(path) as partial, path.open("rb") as old, partial.open("wb") as new:
            new.writelines(newer.get(index, line) for index, line in enumerate(old))
    retried.unlink(missing_ok=True)
