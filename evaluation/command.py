"""Score files of requests or tables of text, measure against gold labels, calibrate, and find a safe threshold.

Run the same command again to resume. Exit status: 0 done, 1 some rows were not scored, 2 could not finish,
3 accuracy below --min-accuracy.
"""

import argparse
import dataclasses
import os
import traceback
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from schema_head.data.flags import add_data_flags, label_columns
from schema_head.protocol import SetupError
from schema_head.scoring.settings import KEY_VARIABLE, Settings, add_model_flags, number, settings_from

if TYPE_CHECKING:
    from schema_head.evaluation.job import Opener


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1; 5% is written 0.05")
    return value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_data_flags(
        parser,
        questions="the questions to ask of each row, as JSON (default: the model's questions.json)",
        label_column="a gold column that is not named after its question",
    )
    add = parser.add_argument
    add("--output", required=True, type=Path, metavar="DIR", help="a new folder, or that of the run to resume")
    rotations = "rotations of the options, 1 to 16 (default: each row's own, or 1)"
    add("--permutations", type=number(1, 16), metavar="K", help=rotations)
    add("--read-all", action="store_true", help="read every passage of a long state, which is slower")
    add = parser.add_argument_group("decisions").add_argument
    add("--calibrate", type=Path, metavar="FILE", help="fit temperatures, and write them for --temperature-file")
    add("--max-error", type=_share, metavar="RATE", help="find the threshold that keeps errors within this rate")
    add("--min-accuracy", type=_share, metavar="RATE", help="exit with status 3 below this accuracy")
    add = parser.add_argument_group("a server in place of a local model").add_argument
    add("--url", help="its root; --model then names its models (default jev-latest)")
    add("--api-key", default=os.environ.get(KEY_VARIABLE), metavar="KEY", help=f"default ${KEY_VARIABLE}")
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
    # Imported late, so that --help and a mistyped flag answer at once.
    from schema_head.data.inputs import find_files, read_questions
    from schema_head.data.tables import Reading
    from schema_head.evaluation.job import Job, evaluate
    from schema_head.evaluation.terminal import warn

    try:
        asked = args.questions or _own_questions(args.model or ())
        questions = read_questions(asked) if asked else {}
        labels = label_columns(args.label_column, questions)
        reading = Reading(questions, args.text_column, labels, args.sheet, args.encoding)
        files = find_files(args.data, reading, args.output)
        options = {name: value for name in ("permutations", "read_all") if (value := getattr(args, name))}
        job = Job(files, args.output, options, args.calibrate, args.max_error, args.min_accuracy)
        return evaluate(job, _remote_models(args, questions) if args.url else _local_models(args))
    except (SetupError, OSError) as error:
        warn(f"error: {error}")
    except KeyboardInterrupt:
        warn("Interrupted. Run the same command to resume.")
    except Exception:
        traceback.print_exc()  # Python's own status would be 1, which here means a finished run.
    return 2


def _own_questions(models: Sequence[str]) -> Path | None:
    """Those of the first model folder that has any."""
    from schema_head.model.folder import QUESTIONS_FILE

    return next((path for model in models if (path := Path(model, QUESTIONS_FILE)).is_file()), None)


def _remote_models(args: argparse.Namespace, questions: Mapping[str, Any]) -> "dict[str, Opener]":
    from schema_head.evaluation.engines import RemoteEngine
    from schema_head.scoring.remote import RemoteScorer

    def connect(name: str) -> nullcontext[RemoteEngine]:
        server = RemoteScorer(args.url, name, args.api_key, args.concurrency, args.retries, args.timeout)
        return nullcontext(RemoteEngine(server, questions))

    return {name: partial(connect, name) for name in args.model or ["jev-latest"]}


def _local_models(args: argparse.Namespace) -> "dict[str, Opener]":
    from schema_head.evaluation.engines import local_engine
    from schema_head.evaluation.run import stored_models
    from schema_head.model.loading import find_sources
    from schema_head.model.runtime import tune_process

    tune_process()
    settings = dataclasses.replace(settings_from(args), stored=stored_models(args.output))
    if len(settings.model) <= 1:
        return {"": partial(local_engine, settings)}
    models: dict[str, Opener] = {}
    for source in find_sources(settings):
        adapter = settings.adapter if source.takes_adapter else None
        own = dataclasses.replace(settings, model=[source.path], served_model_name=[source.name], adapter=adapter)
        models[source.name] = partial(local_engine, own)
    return models
