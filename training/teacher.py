"""Has another model answer the questions that the user has not labelled. Its probabilities become soft labels."""

import os
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from rich.progress import Progress

from schema_head.data.outputs import write_text
from schema_head.data.records import Record
from schema_head.evaluation.engines import Engine, LocalEngine
from schema_head.evaluation.predictions import escalation_failed
from schema_head.evaluation.terminal import printable
from schema_head.model.legacy.runs import upgraded_model
from schema_head.model.legacy.teacher import take_answers_by_row
from schema_head.model.settings import Calling
from schema_head.model.spec import choose
from schema_head.model.trained_states import state_hash
from schema_head.protocol import RequestError, SetupError
from schema_head.scoring.outcomes import Body, Outcome, warnings_of
from schema_head.scoring.settings import Settings
from schema_head.training.data import LISTED_ROWS, Data, targets
from schema_head.training.recipe import Holdout
from schema_head.training.sampling import mix, split
from schema_head.training.saved_answers import Lesson, SavedAnswers, Shard, request_key
from schema_head.training.workspace import training_began

KEY_VARIABLE = "SCHEMA_HEAD_TEACHER_KEY"
FEWEST_REAL_ROWS = 60  # Fewer are all trained on, and measure nothing.
SHARD_ROWS = 64  # A kill loses the answers of at most this many.
REFUSED_FILE = "refused.txt"


@dataclass(frozen=True)
class Taught:
    data: Data  # With the teacher's labels, and without the rows that are left with none.
    summary: str  # For the card, so it quotes nothing.
    refusals: list[str]  # For the terminal.


def teach(data: Data, teacher: str, device: str, work: Path, saved: SavedAnswers, progress: Progress) -> Taught:
    """Labels the questions that have no label. Saved answers are not asked for again."""
    records = [*data.records, *data.unlabelled]
    waiting = [(request_key(_request(record)), record) for record in records if _unlabelled(record)]
    if not waiting:
        raise SetupError("Every row has its labels, so --teacher has nothing to do. Leave it out.")
    for shard in take_answers_by_row(work, [key for key, _ in waiting]):
        saved.add(Shard.model_validate(shard))
    # Once training has begun its data must stay as it is, so a refusal stands and the teacher is not needed.
    if not (training_began(work) and all(key in saved.lessons for key, _ in waiting)):
        with _open(teacher, device) as engine:
            _ask(engine, dict(waiting), saved, progress)

    lessons = [(record, saved.lessons[key]) for key, record in waiting]
    for warning, count in Counter(warning for _, lesson in lessons for warning in lesson.warnings).items():
        progress.console.print(printable(f"The teacher warned on {count} of the rows: {warning}"))
    refused = [f"{record.place}: {lesson.refusal}" for record, lesson in lessons if lesson.refusal]
    refusals = _report(refused, saved.folder / REFUSED_FILE)
    if len(refused) == len(waiting):
        raise SetupError("\n".join(["The teacher answered no row.", *refusals]))
    soft = {id(record): lesson.labels for record, lesson in lessons}
    taught = [replace(record, soft=record.soft | soft.get(id(record), {})) for record in records]
    kept = {id(record.request): record for record in taught if targets(record)}
    rows = [row for row in data.rows if id(row.record.request) in kept]
    summary = (
        f"{len(waiting) - len(refused)} of the {len(records)} rows are model-labelled, by {saved.teacher['model']}."
    )
    if refused:
        summary += f" It gave no answer for {len(refused)}, which only your own labels can bring into training."
    return Taught(replace(data, records=list(kept.values()), unlabelled=[], rows=rows), summary, refusals)


def split_taught(
    records: Sequence[Record], own: Sequence[Record], holdout: Holdout, rng: random.Random
) -> tuple[list[Record], list[Record], bool]:
    """Returns the training records, the held-out ones, and whether those are from `own`, which the user labelled."""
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


def _request(record: Record) -> Body:
    return record.body | {"questions": _unlabelled(record)}


def _open(teacher: str, device: str) -> AbstractContextManager[Engine]:
    calling = Calling(os.environ.get(KEY_VARIABLE, ""), lends_key=True)
    settings = Settings(model=[teacher], device=device, calling=calling)
    return LocalEngine(settings, choose(settings)).opened({})


def _ask(engine: Engine, records: Mapping[str, Record], saved: SavedAnswers, progress: Progress) -> None:
    """Asks about each of the records, by key, that has no saved answer. One that was refused is tried again."""
    identity = engine.identity.get("engine", engine.identity)  # A server is known by what it says of itself.
    if saved.teacher and upgraded_model(saved.teacher, identity) != identity:
        raise SetupError(f"The teacher has changed since it gave the answers in {saved.folder}. Remove that folder.")
    missing = [key for key in records if key not in saved.lessons or saved.lessons[key].refusal]
    if known := len(records) - len(missing):
        progress.console.print(printable(f"{known} of the teacher's answers are taken from {saved.folder}."))
    task, remaining = progress.add_task("Teacher", total=len(records), completed=known), iter(missing)
    while keys := list(islice(remaining, SHARD_ROWS)):
        lessons = {}
        try:
            for index, outcome in engine.outcomes(_request(records[key]) for key in keys):
                lessons[keys[index]] = _lesson(records[keys[index]], outcome)
                progress.advance(task)
        finally:
            saved.add(Shard(teacher=identity, lessons=lessons))


def _lesson(record: Record, outcome: Outcome) -> Lesson:
    asked = {key: record.request.questions[key] for key in _unlabelled(record)}
    try:
        if isinstance(outcome, RequestError):
            raise outcome
        shares = {key: outcome.distribution(key, one, list(one.options)) for key, one in asked.items()}
    except RequestError as error:
        return Lesson(refusal=error.message or error.code)
    if escalation_failed(outcome.response):
        return Lesson(refusal="The teacher was unsure, and its second model gave no answer.")
    labels = {key: dict(zip(asked[key].options, p, strict=True)) for key, p in shares.items()}
    return Lesson(labels=labels, warnings=warnings_of(outcome.response))


def _report(refused: Sequence[str], path: Path) -> list[str]:
    """Writes every refusal to the file, and returns the first few for the terminal."""
    if not refused:
        path.unlink(missing_ok=True)
        return []
    write_text(path, "".join(f"{line}\n" for line in refused))
    return [*refused[:LISTED_ROWS], f"The rows that the teacher refused ({len(refused)}): {path}"]
