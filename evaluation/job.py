"""A whole evaluation: survey the data, score it with each model in turn, and write the reports."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from schema_head.data.inputs import DataFile, all_rows
from schema_head.data.outputs import unused_name, write_json, write_text
from schema_head.data.records import Record, Row
from schema_head.evaluation import page, terminal, verdicts
from schema_head.evaluation.calibration import calibrate
from schema_head.evaluation.changes import CHANGES_FILE, write_changes
from schema_head.evaluation.comparison import align, compare, split_verdicts
from schema_head.evaluation.comparison_tables import headline_tables
from schema_head.evaluation.engines import Engine
from schema_head.evaluation.export import export_tables
from schema_head.evaluation.listing import Listing, Place, listing
from schema_head.evaluation.predictions import Prediction, read_predictions
from schema_head.evaluation.report import build_report
from schema_head.evaluation.results import Graded, Results, gather
from schema_head.evaluation.run import PREDICTIONS_FILE, claimed, score_rows
from schema_head.evaluation.summaries import counts, summaries
from schema_head.evaluation.thresholds import threshold_report
from schema_head.evaluation.versions import Asker, Questions
from schema_head.protocol import SetupError

BAD_ROWS, BELOW_ACCURACY = 1, 3  # Exit statuses. argparse takes 2, and so does a run that could not finish.
TERMINAL_TASKS, TERMINAL_LINES = 8, 20

Opener = Callable[[], AbstractContextManager[Engine]]


@dataclass(frozen=True)
class Job:
    files: Sequence[DataFile]
    output: Path
    options: dict[str, Any]  # In place of each row's own.
    calibrate: Path | None
    max_error: float | None
    min_accuracy: float | None
    own_questions: Mapping[str, Questions] = field(default_factory=dict)  # Of compared models, by name.

    def rows(self, model: str) -> Iterator[Row]:
        if not (own := self.own_questions.get(model)):
            return all_rows(self.files)
        ask = Asker(own, self.files[0].reading.questions)
        return (ask(row) if isinstance(row, Record) else row for row in all_rows(self.files))

    def listing(self, folders: Mapping[str, Path], ranked: Sequence[Place]) -> Listing:
        return listing(ranked, all_rows(self.files), _predictions(folders))

    def origin(self, results: Results) -> page.Origin:
        labelled, reading = {item.question for item in results.graded}, self.files[0].reading
        lacking = [key for key in results.spread if key not in labelled]
        sought = [f"the column {reading.gold_column(key)!r}" for key in lacking if key in reading.questions]
        sought += ["the questions' 'label' fields"] * (not labelled and not all(file.is_table for file in self.files))
        return page.Origin([file.path.name for file in self.files], list(dict.fromkeys(sought)))


@dataclass(frozen=True)
class _Run:
    status: int
    report: dict[str, Any]
    clean: list[Graded]
    origin: page.Origin


def evaluate(job: Job, models: Mapping[str, Opener]) -> int:
    """Returns the exit status."""
    if job.calibrate and len(models) > 1:
        raise SetupError("--calibrate writes one model's temperatures, but several models are given.")
    if job.calibrate and job.calibrate.exists() and b"temperature_by_type" not in job.calibrate.read_bytes():
        raise SetupError(f"--calibrate would overwrite {job.calibrate}, which is not a temperature file.")
    sizes = _survey(job)
    reading = dataclasses.asdict(job.files[0].reading)
    if not reading["tags"]:
        del reading["tags"]  # Stored runs lack it.
    identity = {
        "data": [[file.path.name, file.digest()] for file in job.files],
        # As text, because the order of questions and options counts.
        "questions or columns": json.dumps(reading),
        "permutations": None,
        **job.options,
    }
    if len(models) == 1:
        return _evaluate_one(job, sizes, identity, *next(iter(models.items())), job.output).status

    folders: dict[str, str] = {}
    for name in models:
        folders[name] = unused_name(re.sub(r"[^\w-]+", "-", name), folders.values())
    runs = {}
    with claimed(job.output, identity | {"models": folders}):
        for name, opener in models.items():
            runs[name] = _evaluate_one(job, sizes, identity, name, opener, job.output / folders[name])
            print()
        _compare(job, runs, folders)
    return max(run.status for run in runs.values())


def _compare(job: Job, runs: Mapping[str, _Run], folders: Mapping[str, str]) -> None:
    graded = align({name: run.clean for name, run in runs.items()})
    reports = {name: run.report for name, run in runs.items()}
    paths = {name: job.output / folder for name, folder in folders.items()}
    comparison = compare(graded) | {"changed_rows": write_changes(all_rows(job.files), _predictions(paths), job.output)}
    split, origin = job.listing(paths, split_verdicts(graded)), next(iter(runs.values())).origin
    write_text(job.output / "report.html", page.comparison_page(comparison, reports, folders, split, origin))
    write_json(job.output / "report.json", {"folders": folders, "comparison": comparison})
    terminal.say(" ".join(verdicts.winner(comparison)))
    terminal.show(headline_tables(comparison, reports))
    terminal.say(f"The answers differ on {comparison['changed_rows']} rows: {job.output / CHANGES_FILE}")
    terminal.say(f"Comparison: {job.output / 'report.html'}")


def _predictions(folders: Mapping[str, Path]) -> dict[str, Iterator[Prediction]]:
    return {name: read_predictions(folder / PREDICTIONS_FILE) for name, folder in folders.items()}


def _survey(job: Job) -> list[int]:
    """Each file's row count. Reading everything first finds a fault of a whole file before any model loads."""
    sizes, labelled = [], False
    for file in job.files:
        sizes.append(0)
        for row in file.rows():
            sizes[-1] += 1
            labelled = labelled or (isinstance(row, Record) and bool(row.gold))
        for notice in file.notices():
            terminal.warn(notice)
    if not sum(sizes):
        raise SetupError("The data has no rows.")
    if not labelled and (job.calibrate, job.max_error, job.min_accuracy) != (None, None, None):
        raise SetupError("--calibrate, --max-error and --min-accuracy need gold labels, and no readable row has one.")
    return sizes


def _evaluate_one(
    job: Job, sizes: Sequence[int], identity: dict[str, Any], name: str, opener: Opener, folder: Path
) -> _Run:
    with opener() as engine, claimed(folder, identity | {"model": engine.identity}):
        with terminal.progress_bars() as progress:
            score_rows(partial(job.rows, name), sum(sizes), engine, job.options, folder / PREDICTIONS_FILE, progress)
        results = gather(read_predictions(folder / PREDICTIONS_FILE))
        report, clean = build_report(results, engine.identity, job.files[0].reading.tags), results.clean
        export_tables(job.files, sizes, read_predictions(folder / PREDICTIONS_FILE), results.remarks, folder)
        if job.max_error is not None:
            report["threshold"] = threshold_report(clean, job.max_error)
        if job.calibrate:
            report["calibration"] = calibrate(clean, engine.identity["temperatures"])
            fitted = report["calibration"]["temperature_by_type"]
            job.calibrate.parent.mkdir(parents=True, exist_ok=True)
            made_with: dict[str, Any] = {
                key: engine.identity[key] for key in ("fingerprint", "dtype") if key in engine.identity
            }
            write_json(job.calibrate, {"temperature_by_type": fitted, **made_with})
        lister, origin = partial(job.listing, {name: folder}), job.origin(results)
        write_text(folder / "report.html", page.model_page(report, results, lister, origin))
        write_json(folder / "report.json", report)
    _tell(report, folder)

    accuracy = report["overall"]["clean"].get("acc", 0.0)
    if job.min_accuracy is not None and accuracy < job.min_accuracy:
        terminal.warn(f"The accuracy, {accuracy:.4f}, is below --min-accuracy {job.min_accuracy:g}.")
        return _Run(BELOW_ACCURACY, report, clean, origin)
    return _Run(BAD_ROWS if results.failed else 0, report, clean, origin)


def _tell(report: Mapping[str, Any], folder: Path) -> None:
    for failure in report["failures"][:TERMINAL_LINES]:
        terminal.warn(f"{failure['place']}: {failure['message']}")
    if (more := report["errors"] - TERMINAL_LINES) > 0:
        terminal.warn(f"{more} more rows failed. {folder / PREDICTIONS_FILE} has each cause.")
    for warning, rows in list(report["warnings"].items())[:TERMINAL_LINES]:
        terminal.warn(f"Warning on {rows} of the rows: {warning}")
    if (more := len(report["warnings"]) - TERMINAL_LINES) > 0:
        terminal.warn(f"{more} rarer warnings are in {folder / 'report.json'}.")
    terminal.say(f"{report['model']['model']}: {counts(report)}")
    terminal.show(summaries(report, TERMINAL_TASKS))
    print()
    for sentences in filter(None, map(" ".join, (verdicts.outcome(report), verdicts.threshold(report)))):
        terminal.say(sentences)
    terminal.say(f"Report: {folder / 'report.html'}")
