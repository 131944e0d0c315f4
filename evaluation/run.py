"""Scores every row into predictions.jsonl, and goes on from where a killed run stopped."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from rich.progress import Progress

from schema_head.data.outputs import RUN_FILE, locked, write_json, writing
from schema_head.data.records import BadRow, Record, Row
from schema_head.evaluation.changes import CHANGES_FILE
from schema_head.evaluation.engines import Engine
from schema_head.evaluation.predictions import failure, prediction, read_predictions
from schema_head.model.releases import RELEASES
from schema_head.model.settings import Stored
from schema_head.protocol import SetupError
from schema_head.scoring.outcomes import Body

FORMAT_VERSION = 1
PREDICTIONS_FILE = "predictions.jsonl"
# Rows are sorted by length within a chunk, and saved chunk by chunk: a kill loses the work of one at most.
CHUNK_ROWS = 128

_LOCK_FILE = ".lock"


@contextmanager
def claimed(folder: Path, identity: Mapping[str, Any]) -> Iterator[None]:
    """Hold a folder that is new, or that holds a run with the same `identity` or one that scored nothing."""
    if not (folder / RUN_FILE).exists() and any(folder.glob("[!.]*")):
        raise SetupError(f"{folder} holds other files. Choose a new or empty --output.")
    with locked(folder / _LOCK_FILE):
        current = json.loads(json.dumps({"format_version": FORMAT_VERSION, **identity}))
        if not (folder / RUN_FILE).exists():
            write_json(folder / RUN_FILE, current)
        try:
            stored = dict(json.loads((folder / RUN_FILE).read_bytes()))
        except (ValueError, TypeError):
            raise SetupError(f"{folder / RUN_FILE} is damaged. Choose another --output.") from None
        if changed := " and ".join(key for key in current | stored if current.get(key) != stored.get(key)):
            if any(map(_has_answers, folder.rglob(PREDICTIONS_FILE))):
                raise SetupError(f"{folder} holds a run that differs in its {changed}. Choose another --output.")
            for name in (PREDICTIONS_FILE, "report.json", "report.html", CHANGES_FILE, "*.scored.*"):
                for path in folder.glob(name):
                    path.unlink()
            write_json(folder / RUN_FILE, current)
        yield


def _has_answers(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b'"response": ' in line for line in file)


def score_rows(
    rows: Callable[[], Iterable[Row]], total: int, engine: Engine, options: Body, path: Path, progress: Progress
) -> None:
    done = _finished_rows(path, rows())
    task = progress.add_task(str(engine.identity["model"]), total=total, completed=done)
    remaining = islice(enumerate(rows()), done, None)
    with writing(path), path.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        while chunk := list(islice(remaining, CHUNK_ROWS)):
            bodies = [_body(row, options) for _, row in chunk if isinstance(row, Record)]
            by_place = {}
            for place, outcome in engine.outcomes(bodies):
                by_place[place] = outcome
                progress.advance(task)
            outcomes = map(by_place.pop, range(len(bodies)))
            lines = [failure(i, r) if isinstance(r, BadRow) else prediction(i, r, next(outcomes)) for i, r in chunk]
            file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
            file.flush()
            progress.update(task, completed=chunk[-1][0] + 1)


def _body(record: Record, given: Body) -> Body:
    """Raw logits are asked for where they are of use: to calibrate, and to see what rotation changes."""
    options = dict(record.body.get("options") or {}) | given
    if record.gold or options.get("permutations", 1) > 1:
        options["return_logprobs"] = True
    return record.body | {"options": options} if options else record.body


def _finished_rows(path: Path, rows: Iterable[Row]) -> int:
    """Count the lines that can stay, and remove the rest, such as the half line that a kill may have left."""
    with path.open("a+b") as file:
        file.seek(0)
        ends = [0, *accumulate(len(line) for line in file if line.endswith(b"\n"))]
        file.truncate(ends[-1])
    count = 0
    for line, row in zip(read_predictions(path), rows, strict=False):
        if line.get("index") != count:
            raise SetupError(f"{path}, line {count + 1} is out of order. Delete it and the lines after it, to resume.")
        if line["place"].rpartition(", ")[2] != row.place.rpartition(", ")[2]:
            count = max(0, count - 1)  # A run of an earlier release, which let a stray quote in the last row hide rows.
            break
        count += 1
    os.truncate(path, ends[count])
    return count


def stored_models(folder: Path) -> dict[str, Stored]:
    """By fingerprint, each model that has a run in the folder. `claimed` reports a damaged file."""
    found = {}
    for path in (folder / RUN_FILE, *folder.glob(f"*/{RUN_FILE}")):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            model = json.loads(path.read_bytes())["model"]
            for one in filter(None, (model, model.get("escalation"))):
                found[one["fingerprint"]] = Stored(one["model"], one.get("dtype"))
    # A run of NAME@N says nothing of what the plain name beside it means.
    return {fingerprint: stored for fingerprint, stored in found.items() if stored.name not in RELEASES}
