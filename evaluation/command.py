"""The eval-head command. It imports late, so that --help, a mistyped flag and a pipe to a server answer at once."""

import argparse
import dataclasses
import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from schema_head.data.flags import gold_columns
from schema_head.data.inputs import all_rows, find_files, read_questions
from schema_head.data.tables import Reading
from schema_head.evaluation.flags import parse_flags
from schema_head.evaluation.versions import common_columns, joined, joined_tags
from schema_head.model.settings import Calling
from schema_head.protocol import SetupError
from schema_head.scoring.settings import settings_from

if TYPE_CHECKING:
    from schema_head.evaluation.engines import LocalEngine
    from schema_head.evaluation.gate import Gate
    from schema_head.evaluation.grading import Grading
    from schema_head.evaluation.url_engine import RemoteEngine

    Engines = Sequence[LocalEngine | RemoteEngine]


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_flags(argv)
    try:
        return _evaluate(args) if args.output else _pipe(args)
    except (SetupError, OSError) as error:
        _warn(f"error: {error}")
    except KeyboardInterrupt:
        _warn("Interrupted. Run the same command to resume." if args.output else "Interrupted.")
    except Exception:
        traceback.print_exc()  # Python's own status would be 1, which here means a finished run.
    return 2


def _warn(text: str) -> None:
    from schema_head.evaluation.terminal import warn

    warn(text)


def _pipe(args: argparse.Namespace) -> int:
    from schema_head.data.streams import stream_rows
    from schema_head.evaluation.pipe import pipe
    from schema_head.evaluation.url_engine import RemoteEngine

    questions = _questions(args)
    (model,) = models = _engines(args, None)
    reading = _reading(args, questions or model.questions(), models)
    files = find_files(filter(None, args.data), reading)
    for notice in (notice for file in files for notice in file.notices()):
        _warn(notice)
    _tune(models)
    with ExitStack() as stack:
        # A server gets no trial, which would delay the first answer. Nothing is stored, so it may change its model.
        answerer = (model.server if isinstance(model, RemoteEngine) else stack.enter_context(model.opened({}))).outcomes
        # Not sys.stdin, for whose lock Python would wait at exit.
        rows = all_rows(files) if files else stream_rows(open(0, "rb", closefd=False), reading)  # noqa: SIM115
        failed = pipe(rows, answerer, _options(args), args.concurrency)
    if failed:
        _warn(f"{failed} of the rows could not be scored. Their lines have an error.")
    return int(bool(failed))


def _evaluate(args: argparse.Namespace) -> int:
    from schema_head.evaluation.drift import read_baseline
    from schema_head.evaluation.grading import Grading
    from schema_head.evaluation.job import Job, Opener, evaluate

    questions = _questions(args)
    grading = Grading(args.grader, questions, args.column, args.cut_off) if args.grader else None
    gate = _gate(args, grading) if grading else None
    baseline = (args.baseline, read_baseline(args.baseline)) if args.baseline and not grading else None
    models = _engines(args, grading)
    own = {} if questions or grading else {one.name: found for one in models if (found := one.questions())}
    questions = grading.questions if grading else questions or joined(own.values())
    reading = _reading(args, questions, models)
    files = find_files(args.data, reading, args.output)
    if reading.text_column and not args.text_column and any(file.is_table and not file.log for file in files):
        _warn(f"Reading the column {reading.text_column!r}, as in training. --text-column names another.")
    read = [Path(name) for name in (args.questions, args.temperature_file) if name]
    decisions = args.calibrate, args.max_error, args.min_accuracy
    job = Job(files, args.output, _options(args), *decisions, own, read, baseline=baseline)
    openers: dict[str, Opener] = {one.name: partial(one.opened, own.get(one.name, questions)) for one in models}
    if grading:
        job = dataclasses.replace(job, fields=grading.fields, gate=gate)
        openers = {
            name: partial(grading.around, opener, gate.baseline if gate else None) for name, opener in openers.items()
        }
    _tune(models)
    return evaluate(job, openers)


def _questions(args: argparse.Namespace) -> dict[str, Any]:
    from schema_head.grading.criterion import COLUMNS

    questions = read_questions(args.questions) if args.questions else {}
    if not args.grader and (named := [key for key, question in questions.items() if COLUMNS in question]):
        raise SetupError(f"The {COLUMNS} of {named[0]!r} are read only beside --grader. Here, give --text-column.")
    return questions


def _reading(args: argparse.Namespace, questions: Mapping[str, Any], models: "Engines") -> Reading:
    own_tags = joined_tags([one.tags for one in models if one.tags], questions)
    labels, tags = gold_columns(args.label_column, questions, args.tag_separator, own_tags)
    trained = (
        None if args.text_column or args.grader else common_columns({one.name: one.text_columns() for one in models})
    )
    return Reading(questions, args.text_column or trained, labels, args.sheet, args.encoding, tags)


def _options(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: value for name in ("permutations", "evidence") if (value := getattr(args, name))}
    return options | ({} if args.read_all is None else {"read_all": args.read_all})


def _tune(models: "Engines") -> None:
    if any(one.runs_here for one in models):
        from schema_head.model.runtime import tune_process

        tune_process()


def _gate(args: argparse.Namespace, grading: "Grading") -> "Gate | None":
    from schema_head.evaluation.baseline import Baseline
    from schema_head.evaluation.gate import Gate

    least = grading.by_grader("--min-pass-rate", args.min_pass_rate)
    if args.baseline and not grading.passing:
        raise SetupError("--baseline compares graders that pass or fail, and this run has none.")
    baseline = Baseline(args.baseline, grading.stamps) if args.baseline else None
    return Gate(grading, least, baseline) if grading.passing else None


def _engines(args: argparse.Namespace, grading: "Grading | None") -> "Engines":
    """One for each model. Local ones are loaded in turn, so all are checked now."""
    calling = Calling(args.api_key, args.api_key is None, args.concurrency, args.retries, args.timeout)
    if args.url:
        from schema_head.evaluation.url_engine import engines_at

        return engines_at(args.url, args.model, calling)

    from schema_head.evaluation.engines import LocalEngine
    from schema_head.evaluation.folder import refuse_other_version, stored_models
    from schema_head.model.kinds import kind_of
    from schema_head.model.spec import choose

    settings = dataclasses.replace(settings_from(args), calling=calling)
    if grading and not settings.names_model:
        settings = dataclasses.replace(settings, model=[grading.default_model()])
    runs = filter(None, [args.baseline, args.output])
    choice = choose(settings, {key: dtype for run in runs for key, dtype in stored_models(run).items()})
    if args.output:  # Before gigabytes are downloaded in vain.
        refuse_other_version(args.output, choice.models[0].fingerprint)
    for spec in choice.models[1:]:
        kind_of(spec)
    return [LocalEngine(settings, dataclasses.replace(choice, models=(spec,))) for spec in choice.models]
