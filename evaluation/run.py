"""Scores every row into predictions.jsonl, and goes on from where a killed run stopped."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rich.progress import Progress

from schema_head.data.inputs import DataFile, all_rows
from schema_head.data.outputs import locked, write_json
from schema_head.data.records import BadRow, Record
from schema_head.evaluation.engines import Engine
from schema_head.evaluation.predictions import failure, prediction, read_predictions
from schema_head.model.releases import RELEASES
from schema_head.protocol import SetupError
from schema_head.scoring.outcomes import Body

FORMAT_VERSION = 1
RUN_FILE = "run.json"
PREDICTIONS_FILE = "predictions.jsonl"
# Rows are sorted by length within a chunk, and saved chunk by chunk: a kill loses the work of one at most.
CHUNK_ROWS = 128

_LOCK_FILE = ".lock"


@contextmanager
def claimed(folder: Path, identity: Mapping[str, Any]) -> Iterator[None]:
    """Hold a folder that is new, or that holds a run with the same `identity`."""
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
            raise SetupError(f"{folder} holds a run that differs in its {changed}. Choose another --output.")
        yield


def score_rows(
    files: Sequence[DataFile], total: int, engine: Engine, options: Body, path: Path, progress: Progress
) -> None:
    done = _finished_rows(path)
    task = progress.add_task(str(engine.identity["model"]), total=total, completed=done)
    remaining = islice(enumerate(all_rows(files)), done, None)
    with path.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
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


def _finished_rows(path: Path) -> int:
    """Count the whole lines, and remove the half line that a kill may have left."""
    with path.open("a+b") as file:
        file.seek(0)
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
    count = 0
    for count, line in enumerate(read_predictions(path), 1):
        if line.get("index") != count - 1:
            raise SetupError(f"{path}, line {count} is out of order. Delete it and the lines after it, to resume.")
    return count


def stored_models(folder: Path) -> dict[str, str]:
    """By fingerprint, the name of each model that has a run in the folder. `claimed` reports a damaged file."""
    found = {}
    for path in (folder / RUN_FILE, *folder.glob(f"*/{RUN_FILE}")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            model = json.loads(path.read_bytes())["model"]
            found[model["fingerprint"]] = model["model"]
    # A run of NAME@N says nothing of what the plain name beside it means.
    return {fingerprint: name for fingerprint, name in found.items() if name not in RELEASES}
