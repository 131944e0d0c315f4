"""One training run, from records to a model folder."""

import hashlib
import random
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.progress import Progress

from schema_head.data.outputs import write_json, write_text
from schema_head.data.records import Record
from schema_head.evaluation.calibration import MIN_QUESTIONS
from schema_head.evaluation.summaries import counted
from schema_head.model import folder, trained_states
from schema_head.model.runtime import pick_device
from schema_head.training import review
from schema_head.training.course import Run
from schema_head.training.data import Data, check_labels
from schema_head.training.head_course import learn_head
from schema_head.training.label_course import learn_labels
from schema_head.training.recipe import FixedLabels, Recipe
from schema_head.training.report import HeldOut, model_card
from schema_head.training.review_entries import Review
from schema_head.training.sampling import split
from schema_head.training.saved_answers import SavedAnswers
from schema_head.training.teacher import split_taught, teach
from schema_head.training.validation import Results
from schema_head.training.workspace import keep_from_git, workspace

REPORT_FILE = "report.html"
# The files that can reveal a row. The patterns also match a list that was saved again, as in label-next (1).xlsx.
REVEALING = [REPORT_FILE, trained_states.FILE, *(f"*{Path(n).stem}*" for n in (review.NEXT_FILE, review.SUSPECTS_FILE))]


def train(
    recipe: Recipe,
    data: Data,
    output: Path,
    device_name: str,
    progress: Progress,
    teacher: str | None = None,
    judge: Callable[[Path], list[str]] | None = None,
    other_seconds: float = 0.0,
    again: Callable[[str], str] | None = None,
) -> list[str]:
    """Trains a model and writes its folder. Returns what the user should know of the result.

    `judge` measures the finished model in its own way. Its lines take the place of the verdict on the held-out records.
    `other_seconds` of the recipe's time go to the caller's own work, that included. `again` words the command that
    trains on one of the review lists as well.
    """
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
        run = Run(
            data, pool, out, rng, device, work, progress, results, bool(teacher), time.monotonic() - other_seconds
        )
        trained = learn_labels(recipe, run) if isinstance(recipe, FixedLabels) else learn_head(recipe, run)

        staged = work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        keep_from_git(staged, REVEALING)
        states = trained_states.trained_hashes(record.request.state for record in trained.records)
        trained_states.write_trained_states(states | trained.earlier_states, staged)
        manifest, column = trained.save(staged), data.reading.text_column if data.rows else None
        temperatures = manifest.temperature_by_type | results.temperatures
        manifest = manifest.model_copy(update={"temperature_by_type": temperatures, "text_column": column})
        folder.write_manifest(manifest, staged)
        if questions := {key: one.question.model_dump(exclude_defaults=True) for key, one in data.questions.items()}:
            write_json(staged / folder.QUESTIONS_FILE, questions)
        for one in trained.lists:
            one.write(staged, data.reading)
        judged, held_out = judge(staged) if judge else [], HeldOut(output.name, trained.held, results, manifest)
        figures, sizes = held_out.figures(), _sizes(data, trained.records, trained.held)
        lines = [*[sizes] * (not judge), *origin, *refusals, *(judged or results.verdict()), *figures]
        if uncalibrated := sorted({seen.type for seen in results.last} - results.temperatures.keys()):
            lines.append(f"Not calibrated, with under {MIN_QUESTIONS} held-out questions: {', '.join(uncalibrated)}.")
        lines += trained.notes
        reviews = [Review(one, again(one.file) if again else "") for one in trained.lists]
        write_text(staged / REPORT_FILE, held_out.page(lines, reviews))
        notes = [*origin, *judged, *results.lines(), *figures, *trained.notes]
        card = model_card(output.name, recipe, manifest, trained.records, trained.held, notes)
        write_text(staged / folder.CARD_FILE, card)
        if output.is_dir():
            output.rmdir()  # It is empty, and Windows would not replace it.
        staged.replace(output)

    return [*lines, *(f"{one.title} ({len(one.rows)}): {output / one.file}" for one in trained.lists)]


def _sizes(data: Data, trained: Sequence[Record], held: Sequence[Record]) -> str:
    read = counted(len(data.records) + len(data.unlabelled), "row")
    return f"It was trained on {len(trained):,} of the {read} read. The figures come from {len(held):,} held-out rows."


def _identity(recipe: Recipe, data: Data, teacher: str | None) -> str:
    """A hash of what decides a run's result. Stopped runs are stored under it, so it must not change."""
    digest = hashlib.sha256(ascii((recipe.model_dump_json(), teacher)).encode())
    for record in [*data.records, *(data.unlabelled if teacher else ())]:
        request = record.request
        if "read_all" not in request.options.model_fields_set:  # Stored identities were made with this default.
            request = request.model_copy(update={"options": request.options.model_copy(update={"read_all": False})})
        digest.update(ascii((record.source, request, record.gold, record.soft)).encode())
    return digest.hexdigest()[:16]
