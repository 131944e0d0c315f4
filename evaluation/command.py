"""Score files of requests or tables of text, measure against gold labels, calibrate, and find a safe threshold.

Run the same command again to resume. Exit status: 0 done, 1 some rows were not scored, 2 could not finish,
3 below --min-accuracy or --min-pass-rate.
"""

import argparse
import dataclasses
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from schema_head.data.flags import COLUMN_FLAG, Parser, add_data_flags, gold_columns
from schema_head.grading.criterion import COLUMNS
from schema_head.grading.table import GRADERS
from schema_head.model.settings import KEY_VARIABLE, Calling, is_url
from schema_head.protocol import SetupError
from schema_head.scoring.settings import Settings, add_model_flags, number, settings_from

if TYPE_CHECKING:
    from schema_head.evaluation.engines import LocalEngine, RemoteEngine
    from schema_head.evaluation.gate import Gate
    from schema_head.evaluation.grading import Grading


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1; 5% is written 0.05")
    return value


def _for_grader(text: str) -> tuple[str | None, float]:
    name, _, value = text.rpartition("=")
    try:
        return name or None, _share(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write a number such as 0.9, or GRADER=0.9, and not {text!r}") from None


def _parser() -> argparse.ArgumentParser:
    parser = Parser(__doc__)
    add_data_flags(
        parser,
        questions="the questions to ask of each row, as JSON (default: each model's own)",
        label_column="a gold column that is not named after its question",
    )
    add = parser.add_argument
    add("--output", required=True, type=Path, metavar="DIR", help="a new folder, or that of the run to resume")
    rotations = "rotations of the options, 1 to 16 (default: each row's own, or 1)"
    add("--permutations", type=number(1, 16), metavar="K", help=rotations)
    reading = "read every passage of a long state (default), or only the likeliest, which is faster"
    add("--read-all", action=argparse.BooleanOptionalAction, help=reading)
    add("--evidence", action="store_true", help="add the passages that decided each answer, which is slower")
    add = parser.add_argument_group("grading a model's outputs").add_argument
    add("--grader", action="append", default=[], choices=list(GRADERS), help="repeats; --questions run beside them")
    add("--column", **COLUMN_FLAG)
    each = partial(add, action="append", default=[], type=_for_grader)
    each("--min-pass-rate", metavar="[GRADER=]RATE", help="exit with status 3 if fewer rows pass; repeats")
    each("--cut-off", metavar="[GRADER=]P", help="pass above this probability, in place of 0.5; repeats")
    add("--baseline", type=Path, metavar="RUN", help="an earlier --output, to compare with and to reuse verdicts from")
    add = parser.add_argument_group("decisions").add_argument
    add("--calibrate", type=Path, metavar="FILE", help="fit temperatures, and write them for --temperature-file")
    add("--max-error", type=_share, metavar="RATE", help="find the threshold that keeps errors within this rate")
    add("--min-accuracy", type=_share, metavar="RATE", help="exit with status 3 below this accuracy")
    add = parser.add_argument_group("another server: --url, or a URL as --model").add_argument
    add("--url", help="measure this server as it is; --model then names its models (default jev-latest)")
    add("--api-key", metavar="KEY", help=f"its key (default: ${KEY_VARIABLE}, for a Schema Head server only)")
    for flag, kind, metavar, text in (
        ("concurrency", number(1), "N", "requests at once"),
        ("retries", number(0), "N", "for each request"),
        ("timeout", number(0.001, kind=float), "S", "seconds for each try"),
    ):
        add(
            f"--{flag}",
            type=kind,
            default=getattr(Calling, flag),
            metavar=metavar,
            help=f"{text} (default %(default)s)",
        )
    add_model_flags(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.max_error in (0, 1):
        parser.error("--max-error must be above 0 and below 1")
    if args.url and dataclasses.replace(settings_from(args), model=()) != Settings():
        parser.error("with --url the server holds the model, so of the model flags only --model applies")
    if args.url and not is_url(args.url):
        parser.error("--url must begin with http:// or https://")
    if args.url and any(map(is_url, args.model or ())):
        parser.error("with --url, --model is the name of one of its models, and not a URL")
    if args.url and len(set(args.model or ())) < len(args.model or ()):
        parser.error("--model names one model twice")
    for flag in ("column", "min_pass_rate", "cut_off", "baseline"):
        if getattr(args, flag) and not args.grader:
            parser.error(f"--{flag.replace('_', '-')} needs --grader")
    if any(value in (0, 1) for _, value in args.cut_off):
        parser.error("--cut-off must be above 0 and below 1")
    if args.baseline and len(args.model or ()) > 1:
        parser.error("--baseline is the run of one model, so give --model once")
    if args.baseline and args.baseline.resolve() == args.output.resolve():
        parser.error("--baseline and --output are the same folder; give this run a new one")
    no_evidence = not any(GRADERS[name].gives_evidence for name in args.grader)
    for flag in ("text_column", "tag_separator", "calibrate", *["evidence"] * no_evidence):
        if args.grader and getattr(args, flag):
            parser.error(f"--{flag.replace('_', '-')} does not go with --grader {', '.join(args.grader)}")
    # Imported late, here and below, so that --help and a mistyped flag answer at once.
    from schema_head.evaluation.terminal import warn

    try:
        return _evaluate(args)
    except (SetupError, OSError) as error:
        warn(f"error: {error}")
    except KeyboardInterrupt:
        warn("Interrupted. Run the same command to resume.")
    except Exception:
        traceback.print_exc()  # Python's own status would be 1, which here means a finished run.
    return 2


def _evaluate(args: argparse.Namespace) -> int:
    from schema_head.data.inputs import find_files, read_questions
    from schema_head.data.tables import Reading
    from schema_head.evaluation.grading import Grading
    from schema_head.evaluation.job import Job, Opener, evaluate
    from schema_head.evaluation.terminal import warn
    from schema_head.evaluation.versions import common_columns, joined, joined_tags

    questions = read_questions(args.questions) if args.questions else {}
    grading = Grading(args.grader, questions, args.column, args.cut_off) if args.grader else None
    if not grading and (named := [key for key, question in questions.items() if COLUMNS in question]):
        raise SetupError(f"The {COLUMNS} of {named[0]!r} are read only beside --grader. Here, give --text-column.")
    gate = _gate(args, grading) if grading else None
    models = _engines(args, grading)
    own = {} if questions or grading else {one.name: found for one in models if (found := one.questions())}
    questions = grading.questions if grading else questions or joined(own.values())
    own_tags = joined_tags([one.tags for one in models if one.tags], questions)
    labels, tags = gold_columns(args.label_column, questions, args.tag_separator, own_tags)
    trained = None if args.text_column or grading else common_columns({one.name: one.text_columns() for one in models})
    reading = Reading(questions, args.text_column or trained, labels, args.sheet, args.encoding, tags)
    files = find_files(args.data, reading, args.output)
    if trained and any(file.is_table for file in files):
        warn(f"Reading the column {trained!r}, as in training. --text-column names another.")
    options = {name: value for name in ("permutations", "evidence") if (value := getattr(args, name))}
    options |= {} if args.read_all is None else {"read_all": args.read_all}
    read = [Path(name) for name in (args.questions, args.temperature_file) if name]
    job = Job(files, args.output, options, args.calibrate, args.max_error, args.min_accuracy, own, read)
    openers: dict[str, Opener] = {one.name: partial(one.opened, own.get(one.name, questions)) for one in models}
    if grading:
        job = dataclasses.replace(job, fields=grading.fields, gate=gate)
        openers = {
            name: partial(grading.around, opener, gate.baseline if gate else None) for name, opener in openers.items()
        }
    if any(one.runs_here for one in models):
        from schema_head.model.runtime import tune_process

        tune_process()
    return evaluate(job, openers)


def _gate(args: argparse.Namespace, grading: "Grading") -> "Gate | None":
    from schema_head.evaluation.baseline import Baseline
    from schema_head.evaluation.gate import Gate

    least = grading.by_grader("--min-pass-rate", args.min_pass_rate)
    if args.baseline and not grading.passing:
        raise SetupError("--baseline compares graders that pass or fail, and this run has none.")
    baseline = Baseline(args.baseline, grading.stamps) if args.baseline else None
    return Gate(grading, least, baseline) if grading.passing else None


def _engines(args: argparse.Namespace, grading: "Grading | None") -> "Sequence[LocalEngine | RemoteEngine]":
    """One for each model. Local ones are loaded in turn, so all are checked now."""
    from schema_head.evaluation.engines import LocalEngine, RemoteEngine
    from schema_head.evaluation.folder import refuse_other_version, stored_models
    from schema_head.model.kinds import kind_of
    from schema_head.model.remote.address import parse_address
    from schema_head.model.remote.client import Client
    from schema_head.model.remote.system_one import ALIAS
    from schema_head.model.spec import choose
    from schema_head.scoring.remote import RemoteScorer

    calling = Calling(args.api_key, args.api_key is None, args.concurrency, args.retries, args.timeout)
    if args.url:
        client = Client(parse_address(args.url), calling)
        return [RemoteEngine(RemoteScorer(client, name)) for name in args.model or [client.address.model or ALIAS]]
    settings = dataclasses.replace(settings_from(args), calling=calling)
    if grading and not settings.names_model:
        settings = dataclasses.replace(settings, model=[grading.default_model()])
    choice = choose(settings, (stored_models(args.baseline) if args.baseline else {}) | stored_models(args.output))
    refuse_other_version(args.output, choice.models[0].fingerprint)  # Before gigabytes are downloaded in vain.
    for spec in choice.models[1:]:
        kind_of(spec)
    return [LocalEngine(settings, dataclasses.replace(choice, models=(spec,))) for spec in choice.models]
