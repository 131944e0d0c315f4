"""One training run, from labelled records to a model folder."""

import hashlib
import random
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

from evaluation.calibration import MIN_QUESTIONS, fit_temperatures
from evaluation.outputs import write_json, write_text
from evaluation.records import Record
from model import folder
from model.runtime import pick_device
from model.trained_states import state_hash
from render.known import Known
from training import pace
from training.card import model_card
from training.data import Data
from training.examples import make_example
from training.features import PREFILL_EXAMPLES
from training.learner import make_learner
from training.recipe import FixedLabels, NewHead, Recipe
from training.report import held_out_page
from training.sampling import split
from training.stages import Trainer
from training.validation import summarise, verdict
from training.workspace import workspace

REPORT_FILE = "report.html"


def train(recipe: Recipe, data: Data, output: Path, device_name: str, progress: Progress) -> list[str]:
    """Returns what the user should know of the result."""
    device, output, started = pick_device(device_name), output.resolve(), time.monotonic()
    rng, fixed, lora = random.Random(recipe.seed), isinstance(recipe, FixedLabels), recipe.lora
    pool, out = split(data.records, recipe.holdout, rng)
    first = pool if isinstance(recipe, FixedLabels) else pool[: recipe.frozen.records]
    # The second stage begins with the records that the first has not used.
    second = (pool[len(first) :] + first)[: lora.records if lora else 0]
    out = out if fixed else out[: recipe.holdout.records]

    with workspace(output, _identity(recipe, data.records)) as work:
        learner = make_learner(recipe, data.questions, device)
        first_examples = [make_example(record, learner.encoder, rng) for record in first]
        second_examples = [] if fixed else [make_example(record, learner.encoder, rng) for record in second]
        out_examples = [make_example(record, learner.encoder, None) for record in out]

        def plan() -> pace.Schedule:
            speed = pace.measure(
                learner, second_examples or first_examples, lora.batch_records if lora else PREFILL_EXAMPLES
            )
            sizes = len(first), len(second), min(len(out), recipe.holdout.records)
            return pace.plan(recipe, sizes, speed, time.monotonic() - started)

        schedule, resumed = pace.remembered(work / "schedule.json", plan)
        progress.console.print(f"Resuming from {work}." if resumed else pace.describe(schedule, recipe.minutes))
        held = out[: schedule.held_records]
        trainer = Trainer(learner, out_examples[: len(held)], rng, work, progress)
        if isinstance(recipe, FixedLabels):
            trainer.fit_labels(recipe, first_examples, out_examples, schedule.lora_steps)
            trained = data.records
        else:
            trained = first[: schedule.frozen_records]
            trainer.fit_frozen(recipe.frozen, first_examples[: len(trained)], new=isinstance(recipe, NewHead))
            if lora and schedule.lora_steps:
                drawn = second[: schedule.lora_steps * lora.batch_records]
                trainer.fit_lora(lora, second_examples[: len(drawn)], schedule.lora_steps)
                trained = list({id(record): record for record in trained + drawn}.values())

        staged = work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        *_, last = trainer.results.values()
        temperatures = fit_temperatures(last)
        manifest = learner.save(staged, temperatures, (state_hash(record.request.state) for record in trained))
        _write_questions(data.questions, staged)
        results = {when: summarise(observations) for when, observations in trainer.results.items()}
        write_text(staged / folder.CARD_FILE, model_card(output.name, recipe, manifest, trained, held, results))
        write_text(staged / REPORT_FILE, held_out_page(output.name, held, last, manifest.temperature_by_type))
        staged.replace(output)

    lines = verdict(trainer.results)
    if uncalibrated := sorted({seen.type for seen in last} - temperatures.keys()):
        lines.append(f"Not calibrated, with under {MIN_QUESTIONS} held-out questions: {', '.join(uncalibrated)}.")
    return lines + ["The model was then trained again on all rows."] * fixed


def _write_questions(questions: Mapping[str, Known], path: Path) -> None:
    if questions:
        content = {key: known.question.model_dump(exclude_defaults=True) for key, known in questions.items()}
        write_json(path / folder.QUESTIONS_FILE, content)


def _identity(recipe: Recipe, records: Sequence[Record]) -> str:
    digest = hashlib.sha256(recipe.model_dump_json().encode())
    for record in records:
        digest.update(ascii((record.source, record.request, record.gold, record.soft)).encode())
    return digest.hexdigest()[:16]
