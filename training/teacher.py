"""Has another model answer the questions that the user has not labelled. Its probabilities become soft labels."""

import json
import os
import random
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.progress import Progress

from schema_head.data.outputs import write_json
from schema_head.data.records import Record
from schema_head.evaluation.engines import Engine, RemoteEngine, local_engine
from schema_head.evaluation.terminal import printable
from schema_head.model.trained_states import state_hash
from schema_head.protocol import RequestError, SetupError
from schema_head.scoring.outcomes import warnings_of
from schema_head.scoring.remote import RemoteScorer, is_url
from schema_head.scoring.settings import KEY_VARIABLE, Settings
from schema_head.training.data import Data, targets
from schema_head.training.recipe import Holdout
from schema_head.training.sampling import mix, split

FEWEST_REAL_ROWS = 60  # Fewer are all trained on, and measure nothing.
SHARD_ROWS = 64  # A kill loses the answers of at most this many.

Shard = dict[str, Any]  # The teacher's identity, each row's soft labels, and the warnings.


def teach(data: Data, teacher: str, device: str, work: Path, progress: Progress) -> tuple[Data, str]:
    """The data with every question labelled, and a line for the card. Saved answers are not asked again."""
    records = [*data.records, *data.unlabelled]
    waiting = [record for record in records if _unlabelled(record)]
    if not waiting:
        raise SetupError("Every row has its labels, so --teacher has nothing to do. Leave it out.")
    task, shards = progress.add_task("Teacher", total=len(waiting)), list[Shard]()
    with ExitStack() as stack:
        engine = None
        for start in range(0, len(waiting), SHARD_ROWS):
            path, rows = work / f"teacher-{start}.json", waiting[start : start + SHARD_ROWS]
            if not path.exists():
                engine = engine or stack.enter_context(_open(teacher, device, rows[0]))
                if shards and shards[0]["teacher"] != engine.identity:
                    raise SetupError(f"The teacher has changed since it began. Remove {work} to start anew.")
                write_json(path, _ask(engine, rows))
            shards.append(json.loads(path.read_bytes()))
            progress.advance(task, len(rows))
    for warning, count in Counter(warning for shard in shards for warning in shard["warnings"]).items():
        progress.console.print(printable(f"The teacher warned on {count} of the rows: {warning}"))
    soft = dict(zip(map(id, waiting), (labels for shard in shards for labels in shard["labels"]), strict=True))
    taught = [replace(record, soft=record.soft | soft.get(id(record), {})) for record in records]
    lesson = f"{len(waiting)} of the {len(records)} rows are model-labelled, by {shards[0]['teacher']['model']}."
    return replace(data, records=taught, unlabelled=[]), lesson


def split_taught(
    records: Sequence[Record], own: Sequence[Record], holdout: Holdout, rng: random.Random
) -> tuple[list[Record], list[Record], bool]:
    """The training records, the held-out ones, and whether those have real labels. `own` have the user's labels."""
    if not (real := len(own) >= FEWEST_REAL_ROWS):
        labelled = {id(record.request) for record in own}
        _, out = split([one for one in records if id(one.request) not in labelled] or records, holdout, rng)
    else:
        share = max(holdout.share, 0.5) if 2 * len(own) < len(records) else holdout.share
        _, out = split(own, holdout.model_copy(update={"share": share}), rng)
    held, states = {id(one.request) for one in out}, {state_hash(one.request.state) for one in out}
    rest = [record for record in records if id(record.request) not in held]
    # A teacher's label for a held-out text would give the answer away. One of the user's own is never dropped.
    pool = [one for one in rest if one.gold or state_hash(one.request.state) not in states]
    return mix(pool, rng), out, real


def _unlabelled(record: Record) -> dict[str, Any]:
    labelled = targets(record)
    return {key: question for key, question in record.body["questions"].items() if key not in labelled}


def _open(teacher: str, device: str, first: Record) -> AbstractContextManager[Engine]:
    if is_url(teacher):
        server = RemoteScorer(teacher, "jev-latest", os.environ.get(KEY_VARIABLE))
        return nullcontext(RemoteEngine(server, _unlabelled(first)))
    return local_engine(Settings(model=[teacher], device=device))


def _ask(engine: Engine, records: Sequence[Record]) -> Shard:
    outcomes = dict(engine.outcomes(record.body | {"questions": _unlabelled(record)} for record in records))
    labels, warnings = [], []
    for index, record in enumerate(records):
        try:
            if isinstance(reply := outcomes[index], RequestError):
                raise reply
            asked = {key: record.request.questions[key] for key in _unlabelled(record)}
            shares = {key: reply.distribution(key, one, list(one.options)) for key, one in asked.items()}
        except RequestError as error:
            raise SetupError(f"{record.place}: the teacher gave no answer. {error}") from None
        labels.append({key: dict(zip(asked[key].options, p, strict=True)) for key, p in shares.items()})
        warnings += warnings_of(reply.response)
    return {"teacher": engine.identity, "labels": labels, "warnings": warnings}
