"""Score files of requests or tables of text, measure against gold labels, calibrate, and find a safe threshold.

Run the same command again to resume. Exit status: 0 done, 1 some rows were not scored, 2 could not finish,
3 accuracy below --min-accuracy.
"""

import argparse
import dataclasses
import traceback
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from schema_head.data.flags import Parser, add_data_flags, gold_columns
from schema_head.grading.table import GRADERS
from schema_head.protocol import SetupError, Tags
from schema_head.scoring.settings import KEY_VARIABLE, Settings, add_model_flags, number, settings_from

if TYPE_CHECKING:
    from schema_head.evaluation.grading import Grading
    from schema_head.evaluation.job import Opener
    from schema_head.scoring.remote import RemoteScorer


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
    add(
        "--grader",
        choices=list(GRADERS),
        help="in place of questions; each has its own default model",
    )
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
    for flag in ("text_column", "tag_separator", "calibrate", *["evidence"] * (args.grader != "faithfulness")):
        if args.grader and getattr(args, flag):
            parser.error(f"--{flag.replace('_', '-')} does not go with --grader {args.grader}")
    # Imported late, so that --help and a mistyped flag answer at once.
    from schema_head.data.inputs import all_rows, find_files, read_questions
    from schema_head.data.tables import Reading
    from schema_head.evaluation.grading import Grading
    from schema_head.evaluation.job import Job, evaluate
    from schema_head.evaluation.terminal import warn
    from schema_head.evaluation.versions import joined

    try:
        own = {} if args.questions or args.grader else _own_questions(args)
        questions = read_questions(args.questions) if args.questions else joined(own.values())
        if grading := Grading(args.grader, questions, args.column) if args.grader else None:
            questions = grading.grader.questions
        labels, tags = gold_columns(args.label_column, questions, args.tag_separator, _own_tags(args, questions))
        trained = None if args.text_column or args.grader else _own_text_column(args)
        reading = Reading(questions, args.text_column or trained, labels, args.sheet, args.encoding, tags)
        files = find_files(args.data, reading, args.output)
        if trained and any(file.is_table for file in files):
            warn(f"Reading the column {trained!r}, as in training. --text-column names another.")
        if grading:
            grading.check(all_rows(files))
        options = {name: value for name in ("permutations", "evidence") if (value := getattr(args, name))}
        options |= {} if args.read_all is None else {"read_all": args.read_all}
        models = _remote_models(args, own, questions) if args.url else _local_models(args, grading)
        if grading:
            models = {name: partial(grading.around, opener) for name, opener in models.items()}
        asked = {name: own[given] for name, given in zip(models, args.model or (), strict=False) if given in own}
        read = [Path(name) for name in (args.questions, args.temperature_file) if name]
        job = Job(files, args.output, options, args.calibrate, args.max_error, args.min_accuracy, asked, read)
        return evaluate(job, models)
    except (SetupError, OSError) as error:
        warn(f"error: {error}")
    except KeyboardInterrupt:
        warn("Interrupted. Run the same command to resume.")
    except Exception:
        traceback.print_exc()  # Python's own status would be 1, which here means a finished run.
    return 2


def _own_questions(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Of each model that has any, as --model names it."""
    if args.url:
        return {name: own for name, server in _servers(args).items() if (own := server.questions())}
    from schema_head.data.inputs import read_questions
    from schema_head.model.folder import QUESTIONS_FILE

    return {name: read_questions(path) for name in args.model or () if (path := Path(name, QUESTIONS_FILE)).is_file()}


def _own_text_column(args: argparse.Namespace) -> str | tuple[str, ...] | None:
    """The column or columns that the models were trained on."""
    if not args.url:
        from schema_head.model.folder import trained_text_column

        return trained_text_column(args.model or ())
    found = {columns for server in _servers(args).values() if (columns := server.text_columns())}
    if len(found) > 1:
        raise SetupError(f"The models were trained on different columns: {sorted(found)}. Choose with --text-column.")
    return next((columns if len(columns) > 1 else columns[0] for columns in found), None)


def _own_tags(args: argparse.Namespace, questions: Mapping[str, Any]) -> Tags | None:
    """Those of the model folders together, as far as they are asked."""
    if args.url:
        return None
    from schema_head.model.folder import MANIFEST_FILE, read_manifest

    folders = [Path(name) for name in args.model or () if Path(name, MANIFEST_FILE).is_file()]
    found = [tags for folder in folders if (tags := read_manifest(folder).tags)]
    nouls = {key for key, question in questions.items() if question["type"] == "noul"}
    names = tuple(dict.fromkeys(name for tags in found for name in tags.names if name in nouls))
    return dataclasses.replace(found[0], names=names) if names else None


def _servers(args: argparse.Namespace) -> "dict[str, RemoteScorer]":
    from schema_head.scoring.remote import RemoteScorer

    how = args.api_key, args.concurrency, args.retries, args.timeout
    return {name: RemoteScorer(args.url, name, *how) for name in args.model or ["jev-latest"]}


def _remote_models(
    args: argparse.Namespace, own: Mapping[str, Any], questions: Mapping[str, Any]
) -> "dict[str, Opener]":
    from schema_head.evaluation.engines import RemoteEngine

    def connect(server: "RemoteScorer") -> nullcontext[RemoteEngine]:
        return nullcontext(RemoteEngine(server, own.get(server.model, questions)))

    return {name: partial(connect, server) for name, server in _servers(args).items()}


def _local_models(args: argparse.Namespace, grading: "Grading | None") -> "dict[str, Opener]":
    from schema_head.evaluation.engines import local_engine
    from schema_head.evaluation.folder import stored_models
    from schema_head.model.loading import find_sources
    from schema_head.model.runtime import tune_process

    tune_process()
    settings = dataclasses.replace(settings_from(args), stored=stored_models(args.output))
    if grading and not (settings.names_model or settings.stored or settings.temperature_file):
        settings = dataclasses.replace(settings, model=[grading.grader.default_model()])
    if len(settings.model) <= 1:
        return {"": partial(local_engine, settings)}
    models: dict[str, Opener] = {}
    for source in find_sources(settings):
        adapter = settings.adapter if source.takes_adapter else None
        own = dataclasses.replace(settings, model=[source.path], served_model_name=[source.name], adapter=adapter)
        models[source.name] = partial(local_engine, own)
    return models
