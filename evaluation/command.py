"""Score files of requests or tables of text, measure against gold labels, calibrate, and find a safe threshold.

Run the same command again to resume. Exit status: 0 done, 1 some rows were not scored, 2 could not finish,
3 accuracy below --min-accuracy.
"""

import argparse
import dataclasses
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from schema_head.data.flags import Parser, add_data_flags, gold_columns
from schema_head.grading.table import GRADERS
from schema_head.protocol import SetupError
from schema_head.scoring.settings import KEY_VARIABLE, Settings, add_model_flags, number, settings_from

if TYPE_CHECKING:
    from schema_head.evaluation.engines import LocalEngine, RemoteEngine
    from schema_head.evaluation.grading import Grading


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1; 5% is written 0.05")
    return value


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
    add("--grader", choices=list(GRADERS), help="in place of questions; each has its own default model")
    add("--column", action="append", default=[], metavar="FIELD=NAME", help="a column of the grader's; repeats")
    add = parser.add_argument_group("decisions").add_argument
    add("--calibrate", type=Path, metavar="FILE", help="fit temperatures, and write them for --temperature-file")
    add("--max-error", type=_share, metavar="RATE", help="find the threshold that keeps errors within this rate")
    add("--min-accuracy", type=_share, metavar="RATE", help="exit with status 3 below this accuracy")
    add = parser.add_argument_group("a server in place of a local model").add_argument
    add("--url", help="its root; --model then names its models (default jev-latest)")
    add("--api-key", metavar="KEY", help=f"its key (default: ${KEY_VARIABLE}, for a Schema Head server only)")
    add("--concurrency", type=number(1), default=4, metavar="N", help="requests at once (default %(default)s)")
    add("--retries", type=number(0), default=8, metavar="N", help="for each request (default %(default)s)")
    add("--timeout", type=number(0.001, kind=float), default=130.0, metavar="S", help="seconds (default %(default)s)")
    add_model_flags(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.max_error in (0, 1):
        parser.error("--max-error must be above 0 and below 1")
    if args.url and dataclasses.replace(settings_from(args), model=()) != Settings():
        parser.error("with --url the server holds the model, so of the model flags only --model applies")
    if args.url and len(set(args.model or ())) < len(args.model or ()):
        parser.error("--model names one model twice")
    if args.column and not args.grader:
        parser.error("--column needs --grader")
    no_evidence = bool(args.grader) and not GRADERS[args.grader].gives_evidence
    for flag in ("text_column", "tag_separator", "calibrate", *["evidence"] * no_evidence):
        if args.grader and getattr(args, flag):
            parser.error(f"--{flag.replace('_', '-')} does not go with --grader {args.grader}")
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
    grading = Grading(args.grader, questions, args.column) if args.grader else None
    models = _engines(args, grading)
    own = {} if questions or grading else {one.name: found for one in models if (found := one.questions())}
    questions = grading.grader.questions if grading else questions or joined(own.values())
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
        job = dataclasses.replace(job, check=grading.row)
        openers = {name: partial(grading.around, opener) for name, opener in openers.items()}
    if not args.url:
        from schema_head.model.runtime import tune_process

        tune_process()
    return evaluate(job, openers)


def _engines(args: argparse.Namespace, grading: "Grading | None") -> "Sequence[LocalEngine | RemoteEngine]":
    """One for each model. Local ones are loaded in turn, so all are checked now."""
    from schema_head.evaluation.engines import LocalEngine, RemoteEngine
    from schema_head.evaluation.folder import refuse_other_version, stored_models
    from schema_head.model.kinds import kind_of
    from schema_head.model.spec import choose
    from schema_head.scoring.remote import RemoteScorer

    if args.url:
        how = args.api_key, args.concurrency, args.retries, args.timeout
        return [RemoteEngine(RemoteScorer(args.url, name, *how)) for name in args.model or ["jev-latest"]]
    settings = settings_from(args)
    if grading and not settings.names_model:
        settings = dataclasses.replace(settings, model=[grading.grader.default_model()])
    choice = choose(settings, stored_models(args.output))
    refuse_other_version(args.output, choice.models[0].fingerprint)  # Before gigabytes are downloaded in vain.
    for spec in choice.models[1:]:
        kind_of(spec)
    return [LocalEngine(settings, dataclasses.replace(choice, models=(spec,))) for spec in choice.models]
