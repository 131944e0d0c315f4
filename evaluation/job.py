"""A whole evaluation: survey the data, score it with each model in turn, and write the reports."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from schema_head.data.inputs import DataFile, all_rows
from schema_head.data.outputs import unused_name, write_json, write_text
from schema_head.data.records import Record, Row
from schema_head.evaluation import drift, page, rates, terminal, verdicts
from schema_head.evaluation.calibration import calibrate
from schema_head.evaluation.changes import write_changes
from schema_head.evaluation.comparison import align, compare, split_verdicts
from schema_head.evaluation.comparison_tables import headline_tables
from schema_head.evaluation.engines import Engine
from schema_head.evaluation.export import export_tables
from schema_head.evaluation.fields import Fields
from schema_head.evaluation.folder import PAGE_FILE, PREDICTIONS_FILE, REPORT_FILE, Inputs, RunFolder, claimed
from schema_head.evaluation.gate import Gate, suggestions
from schema_head.evaluation.listing import Entry, Listing, Place, listing
from schema_head.evaluation.predictions import Prediction, read_predictions
from schema_head.evaluation.report import build_report
from schema_head.evaluation.results import Graded, Results, gather, left_out
from schema_head.evaluation.run import score_rows
from schema_head.evaluation.summaries import counted, counts, summaries
from schema_head.evaluation.temperature_file import check_target, write_temperatures
from schema_head.evaluation.thresholds import threshold_report
from schema_head.evaluation.versions import Asker, Questions, asked_alike
from schema_head.protocol import SetupError

BAD_ROWS, BELOW_MINIMUM = 1, 3  # Exit statuses. argparse takes 2, and so does a run that could not finish.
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
    other_inputs: Sequence[Path] = ()  # The files that it reads beside its data.
    fields: Fields | None = None  # The graders', which are checked before any model loads.
    gate: Gate | None = None
    baseline: tuple[Path, drift.Traffic] | None = None  # Without graders, whose gate has its own.

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs([*(file.path for file in self.files), *self.other_inputs])

    def rows(self, model: str) -> Iterator[Row]:
        if not (own := self.own_questions.get(model)):
            return all_rows(self.files)
        ask = Asker(own, self.files[0].reading.questions)
        return (ask(row) if isinstance(row, Record) else row for row in all_rows(self.files))

    def listing(self, folders: Mapping[str, Path], ranked: Sequence[Place]) -> Listing[Entry]:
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
    graded: list[Graded]
    failed: set[int]
    origin: page.Origin


def evaluate(job: Job, models: Mapping[str, Opener]) -> int:
    """Runs the job with each model, compares them if there are several, and returns the exit status."""
    if job.calibrate and len(models) > 1:
        raise SetupError("--calibrate writes one model's temperatures, but several models are given.")
    if job.calibrate:
        check_target(job.calibrate, job.inputs)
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
    with claimed(job.output, identity | {"models": folders}, job.inputs) as folder:
        for name, opener in models.items():
            runs[name] = _evaluate_one(job, sizes, identity, name, opener, job.output / folders[name])
            print()
        _compare(job, runs, folders, folder)
    return max(run.status for run in runs.values())


def _compare(job: Job, runs: Mapping[str, _Run], folders: Mapping[str, str], folder: RunFolder) -> None:
    graded = {name: [item for item in run.graded if item.clean] for name, run in runs.items()}
    reports, first = {name: run.report for name, run in runs.items()}, next(iter(runs.values()))
    paths = {name: job.output / own for name, own in folders.items()}
    changes, changed = write_changes(all_rows(job.files), _predictions(paths), folder)
    rows, failed = first.report["requested_records"], {index for run in runs.values() for index in run.failed}
    comparison = compare(graded, _obstacle(job, reports)) | {
        "rows": rows,
        "left_out": left_out(rows, list(graded.values()), failed),
        "changed_rows": changed,
        "changes_file": changes.name,
    }
    split = job.listing(paths, split_verdicts(align(graded)))
    html = page.comparison_page(comparison, reports, folders, split, first.origin)
    _write_reports(folder, html, {"folders": folders, "comparison": comparison})
    terminal.say(" ".join(verdicts.winner(comparison)))
    terminal.show(headline_tables(comparison, reports))
    terminal.say(f"The answers differ on {counted(changed, 'row')}: {changes}")
    terminal.say(f"Comparison: {job.output / PAGE_FILE}")


def _obstacle(job: Job, reports: Mapping[str, verdicts.Report]) -> str | None:
    """Why the first two models' answers do not show what escalating from one to the other would give."""
    first, second, *_ = reports
    shared = job.files[0].reading.questions
    if not asked_alike(job.own_questions.get(first, shared), job.own_questions.get(second, shared)):
        return f"{second} has other questions or labels than {first}, and would be asked only those of {first}"
    if any("grader" in report["model"] for report in reports.values()):
        return "it works on a grader's requests, and not on its verdicts"
    if any("escalation" in report["model"] for report in reports.values()):
        return "their answers are escalated already"
    return None


def _write_reports(folder: RunFolder, html: str, report: verdicts.Report) -> None:
    folder.write_report(PAGE_FILE, partial(write_text, text=html))
    folder.write_report(REPORT_FILE, partial(write_json, content=report))


def _predictions(folders: Mapping[str, Path]) -> dict[str, Iterator[Prediction]]:
    return {name: read_predictions(folder / PREDICTIONS_FILE) for name, folder in folders.items()}


def _survey(job: Job) -> list[int]:
    """Counts each file's rows and checks them, so that a faulty file is found before any model loads."""
    sizes, labelled = [], False
    for file in job.files:
        sizes.append(0)
        for row in file.rows():
            sizes[-1] += 1
            if isinstance(row, Record):
                if job.fields:
                    job.fields.see(row.request.state)
                labelled |= bool(row.gold)
        for notice in file.notices():
            terminal.warn(notice)
    if not sum(sizes):
        raise SetupError("The data has no rows.")
    if job.fields:
        job.fields.check()
    if not labelled and (job.calibrate, job.max_error, job.min_accuracy) != (None, None, None):
        raise SetupError("--calibrate, --max-error and --min-accuracy need gold labels, and no readable row has one.")
    return sizes


def _evaluate_one(
    job: Job, sizes: Sequence[int], identity: dict[str, Any], name: str, opener: Opener, path: Path
) -> _Run:
    with opener() as engine, claimed(path, identity | {"model": engine.identity}, job.inputs) as folder:
        with terminal.progress_bars() as progress:
            score_rows(partial(job.rows, name), sum(sizes), engine, job.options, folder.predictions, progress)
        results = gather(read_predictions(folder.predictions))
        report, clean = build_report(results, engine.identity, job.files[0].reading.tags), results.clean
        export_tables(job.files, sizes, read_predictions(folder.predictions), results.remarks, folder)
        if job.max_error is not None:
            report["threshold"] = threshold_report(clean, job.max_error)
        if job.calibrate:
            if not (own := [item for item in clean if not item.routed]):
                cause = "every labelled row failed, was trained on, or went to another model"
                raise SetupError(f"--calibrate has nothing to fit: {cause}.")
            report["calibration"] = calibrate(own, engine.identity["temperatures"])
            write_temperatures(job.calibrate, report["calibration"]["temperature_by_type"], engine.identity, job.inputs)
        if job.baseline:
            now = drift.of_run(read_predictions(folder.predictions), engine.identity["fingerprint"])
            report["drift"] = drift.drift_report(*job.baseline, now)
        lister, origin = partial(job.listing, {name: path}), job.origin(results)
        if job.gate:
            worst = job.gate.review(folder, report, clean, all_rows(job.files))
            _write_reports(folder, page.grading_page(report, results, lister, origin, worst), report)
        else:
            _write_reports(folder, page.model_page(report, results, lister, origin), report)
    _tell(report, path)

    status = BAD_ROWS if results.failed else 0
    if job.min_accuracy is not None and (shortfall := _shortfall(report["overall"]["clean"], job.min_accuracy)):
        terminal.warn(shortfall)
        status = BELOW_MINIMUM
    if job.gate and rates.shortfalls(report):
        status = BELOW_MINIMUM
    return _Run(status, report, results.graded, results.failed, origin)


def _shortfall(figures: Mapping[str, Any], least: float) -> str | None:
    if not figures["n"]:
        return "--min-accuracy is not met, since no row is left to measure."
    if figures["acc"] < least:
        return f"The accuracy, {figures['acc']:.4f}, is below --min-accuracy {least:g}."
    return None


def _tell(report: Mapping[str, Any], folder: Path) -> None:
    for failure in report["failures"][:TERMINAL_LINES]:
        terminal.warn(f"{failure['place']}: {failure['message']}")
    if (more := report["errors"] - TERMINAL_LINES) > 0:
        terminal.warn(f"{counted(more, 'more row')} failed. {folder / PREDICTIONS_FILE} has each cause.")
    for warning, rows in list(report["warnings"].items())[:TERMINAL_LINES]:
        first = f" The first is {report['warned_rows'][warning][0]}." * (rows < report["successful_requests"])
        terminal.warn(f"Warning on {rows} of the rows: {warning}{first}")
    if (more := len(report["warnings"]) - TERMINAL_LINES) > 0:
        terminal.warn(f"{more} rarer warnings are in {folder / REPORT_FILE}.")
    terminal.say(f"{report['model']['model']}: {counts(report)}")
    if "graders" not in report or report["labelled_questions"]:
        terminal.show([*summaries(report, TERMINAL_TASKS), *drift.tables(report, TERMINAL_LINES)])
        print()
        said = verdicts.outcome(report), verdicts.threshold(report), drift.outcome(report)
        for sentences in (*said, *zip(suggestions(report))):
            if text := " ".join(sentences):
                terminal.say(text)
    if "graders" in report:
        _tell_rates(report)
    terminal.say(f"Report: {folder / PAGE_FILE}")


def _tell_rates(report: Mapping[str, Any]) -> None:
    terminal.show(rates.tables(report))
    for heading, ids, others in rates.changed_rows(report, TERMINAL_TASKS):
        terminal.say(f"{heading}: {', '.join(ids)}{f' and {others:,} more' * bool(others)}")
    print()
    for sentence in rates.outcome(report):
        terminal.say(sentence)
