"""One training run, from labelled records to a model folder."""

import hashlib
import random
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

from schema_head.data.outputs import write_json, write_text
from schema_head.data.records import Record
from schema_head.evaluation.calibration import MIN_QUESTIONS, fit_temperatures
from schema_head.model import folder
from schema_head.model.runtime import pick_device
from schema_head.model.trained_states import state_hash
from schema_head.render.known import Known
from schema_head.training import pace
from schema_head.training.courses import course_of
from schema_head.training.data import Data
from schema_head.training.examples import make_example
from schema_head.training.learner import make_learner
from schema_head.training.recipe import Recipe
from schema_head.training.report import held_out_page, model_card
from schema_head.training.sampling import split
from schema_head.training.stages import Trainer
from schema_head.training.validation import summarise, verdict
from schema_head.training.workspace import SCHEDULE_FILE, workspace

REPORT_FILE = "report.html"


def train(recipe: Recipe, data: Data, output: Path, device_name: str, progress: Progress) -> list[str]:
    """Returns what the user should know of the result."""
    device, output, started = pick_device(device_name), output.resolve(), time.monotonic()
    rng = random.Random(recipe.seed)
    course = course_of(recipe, *split(data.records, recipe.holdout, rng))

    with workspace(output, _identity(recipe, data.records)) as work:
        learner = make_learner(recipe, data.questions, device)
        first, second, out = (
            [make_example(record, learner.encoder, shuffle) for record in records]
            for records, shuffle in ((course.first, rng), (course.second, rng), (course.out, None))
        )

        def plan() -> pace.Schedule:
            speed = pace.measure(learner, second or first, recipe)
            return pace.plan(recipe, course, speed, time.monotonic() - started)

        schedule, resumed = pace.remembered(work / SCHEDULE_FILE, plan)
        progress.console.print(f"Resuming from {work}." if resumed else pace.describe(schedule, recipe.minutes))
        held = course.out[: schedule.held_records]
        trainer = Trainer(learner, out[: len(held)], rng, work, progress)
        trained = course.run(trainer, first, second, out, schedule)

        staged = work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        *_, last = trainer.results.values()
        temperatures = fit_temperatures(last)
        manifest = learner.save(staged, temperatures, (state_hash(record.request.state) for record in trained))
        _write_questions(data.questions, staged)
        notes = [f"Held-out accuracy {when}: {summarise(seen)}." for when, seen in trainer.results.items()]
        notes.append(course.note)
        write_text(staged / folder.CARD_FILE, model_card(output.name, recipe, manifest, trained, held, notes))
        write_text(staged / REPORT_FILE, held_out_page(output.name, held, last, manifest.temperature_by_type))
        if output.is_dir():
            output.rmdir()  # It is empty, and Windows would not replace it.
        staged.replace(output)

    lines = verdict(trainer.results)
    if uncalibrated := sorted({seen.type for seen in last} - temperatures.keys()):
        lines.append(f"Not calibrated, with under {MIN_QUESTIONS} held-out questions: {', '.join(uncalibrated)}.")
    return lines + [course.note] * bool(course.note)


def _write_questions(questions: Mapping[str, Known], path: Path) -> None:
    if questions:
        content = {key: known.question.model_dump(exclude_defaults=True) for key, known in questions.items()}
        write_json(path / folder.QUESTIONS_FILE, content)


def _identity(recipe: Recipe, records: Sequence[Record]) -> str:
    digest = hashlib.sha256(recipe.model_dump_json().encode())
    for record in records:
        digest.update(ascii((record.source, record.request, record.gold, record.soft)).encode())
    return digest.hexdigest()[:16]
