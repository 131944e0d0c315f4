"""One training run, from records to a model folder."""

import hashlib
import random
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from rich.progress import Progress

from schema_head.data.outputs import write_json, write_text
from schema_head.data.records import Record
from schema_head.evaluation.calibration import MIN_QUESTIONS
from schema_head.evaluation.terminal import printable
from schema_head.model import folder, trained_states
from schema_head.model.runtime import pick_device
from schema_head.render.known import Known
from schema_head.training import label_course, pace, review
from schema_head.training.data import Data, check_labels
from schema_head.training.examples import make_example
from schema_head.training.head_course import HeadCourse
from schema_head.training.label_learner import make_label_learner
from schema_head.training.language import language_notice
from schema_head.training.learner import make_learner
from schema_head.training.recipe import Continued, FixedLabels, NewHead, Recipe
from schema_head.training.report import held_out_page, model_card
from schema_head.training.sampling import split
from schema_head.training.saved_answers import SavedAnswers
from schema_head.training.stages import Trainer
from schema_head.training.teacher import split_taught, teach
from schema_head.training.validation import Results
from schema_head.training.workspace import SCHEDULE_FILE, keep_from_git, workspace

REPORT_FILE = "report.html"
# The files that can reveal a row. The patterns also match a list that was saved again, as in label-next (1).xlsx.
REVEALING = [REPORT_FILE, trained_states.FILE, *(f"*{Path(n).stem}*" for n in (review.NEXT_FILE, review.SUSPECTS_FILE))]


@dataclass(frozen=True)
class _Run:
    data: Data
    pool: list[Record]
    out: list[Record]
    rng: random.Random
    device: torch.device
    work: Path
    progress: Progress
    results: Results
    taught: bool
    started: float = field(default_factory=time.monotonic)  # The teacher's time is not counted.


@dataclass(frozen=True)
class _Trained:
    save: Callable[[Path, folder.Temperatures, Iterable[str]], folder.Manifest]
    records: Sequence[Record]
    held: Sequence[Record]
    notes: Sequence[str] = ()  # For the card and the terminal.
    lists: Sequence[review.ReviewList] = ()


def train(
    recipe: Recipe, data: Data, output: Path, device_name: str, progress: Progress, teacher: str | None = None
) -> list[str]:
    """Returns what the user should know of the result."""
    device, output, rng = pick_device(device_name), output.resolve(), random.Random(recipe.seed)
    if not teacher:
        pool, out = split(data.records, recipe.holdout, rng)
    results, origin, refusals = Results(progress), list[str](), list[str]()
    saved = SavedAnswers(output) if teacher else None

    # A row may be mended at any time without losing the teacher's answers. The training is then done anew.
    with workspace(output, _identity(recipe, data, teacher), restart=bool(saved and saved.lessons)) as work:
        keep_from_git(work)
        if teacher and saved:
            taught = teach(data, teacher, device_name, work, saved, progress)
            own, data, origin, refusals = data.records, taught.data, [taught.summary], taught.refusals
            check_labels(data)
            pool, out, real = split_taught(data.records, own, recipe.holdout, rng)
            results = Results(progress, real=real)
        run = _Run(data, pool, out, rng, device, work, progress, results, bool(teacher))
        trained = _learn_labels(recipe, run) if isinstance(recipe, FixedLabels) else _learn_head(recipe, run)

        staged = work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        keep_from_git(staged, REVEALING)
        states = trained_states.trained_hashes(record.request.state for record in trained.records)
        manifest = trained.save(staged, results.temperatures, states)
        if data.rows:
            manifest = manifest.model_copy(update={"text_column": data.reading.text_column})
            folder.write_manifest(manifest, staged)
        _write_questions(data.questions, staged)
        for one in trained.lists:
            one.write(staged, data.reading)
        more = [one.summary() for one in trained.lists]
        page, figures = held_out_page(output.name, trained.held, results, manifest, more)
        write_text(staged / REPORT_FILE, page)
        notes = [*origin, *results.lines(), *figures, *trained.notes]
        card = model_card(output.name, recipe, manifest, trained.records, trained.held, notes)
        write_text(staged / folder.CARD_FILE, card)
        if output.is_dir():
            output.rmdir()  # It is empty, and Windows would not replace it.
        staged.replace(output)

    lines = [*origin, *refusals, *results.verdict(), *figures]
    if uncalibrated := sorted({seen.type for seen in results.last} - results.temperatures.keys()):
        lines.append(f"Not calibrated, with under {MIN_QUESTIONS} held-out questions: {', '.join(uncalibrated)}.")
    return [*lines, *trained.notes, *(f"{one.title} ({len(one.rows)}): {output / one.file}" for one in trained.lists)]


def _learn_head(recipe: NewHead | Continued, run: _Run) -> _Trained:
    course, learner = HeadCourse(recipe, run.pool, run.out), make_learner(recipe, run.device)
    first, second, out = (
        [make_example(record, learner.encoder, shuffle) for record in records]
        for records, shuffle in ((course.first, run.rng), (course.second, run.rng), (course.out, None))
    )

    def plan() -> pace.Schedule:
        speed = pace.measure(learner, second or first, recipe)
        return pace.plan(recipe, course, speed, time.monotonic() - run.started)

    schedule = pace.remembered(run.work / SCHEDULE_FILE, plan, recipe.minutes, run.progress)
    held = course.out[: schedule.held_records]
    trainer = Trainer(learner, out[: len(held)], run.rng, run.work, run.results)
    return _Trained(learner.save, course.run(trainer, first, second, schedule), held)


def _learn_labels(recipe: FixedLabels, run: _Run) -> _Trained:
    def say(text: str) -> None:
        run.progress.console.print(printable(text))

    data = run.data
    learner = make_label_learner(recipe, data.questions, data.reading.tags, run.device, say)
    if notice := language_notice([*data.records, *data.unlabelled], learner.encoder.tokenizer):
        say(notice)
    candidates = review.candidates(data)
    for row in candidates:
        learner.windows(row.record)  # A row that is too long stops the run now, and not at its end.
    course = label_course.LabelCourse(recipe, learner, run.pool, run.out, run.work, run.progress)
    unseen, labels = course.run(run.results, run.started, len(candidates), taught=run.taught), course.labels

    lists = [review.suspect_labels(data, course.records, unseen, labels)]
    if candidates:
        scales = unseen.new_tensor(
            [run.results.temperatures.get(one.question.type, 1) for one in labels.known.values()]
        )
        lists.insert(0, review.label_next(candidates, learner, labels, scales, data.reading, run.progress))
    notes = [course.describe(), label_course.NOTE, *filter(None, [notice])]
    return _Trained(learner.save, course.records, course.held, notes, [one for one in lists if one.rows])


def _write_questions(questions: Mapping[str, Known], path: Path) -> None:
    if questions:
        content = {key: known.question.model_dump(exclude_defaults=True) for key, known in questions.items()}
        write_json(path / folder.QUESTIONS_FILE, content)


def _identity(recipe: Recipe, data: Data, teacher: str | None) -> str:
    digest = hashlib.sha256(ascii((recipe.model_dump_json(), teacher)).encode())
    for record in [*data.records, *(data.unlabelled if teacher else ())]:
        request = record.request
        if "read_all" not in request.options.model_fields_set:  # Stored identities were made with this default.
            request = request.model_copy(update={"options": request.options.model_copy(update={"read_all": False})})
        digest.update(ascii((record.source, request, record.gold, record.soft)).encode())
    return digest.hexdigest()[:16]
