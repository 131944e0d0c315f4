"""Train a model on your own labels, from tables or labelled requests. Run the same command again to resume."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path

from schema_head.data.flags import COLUMN_FLAG, Parser, add_data_flags, column_names
from schema_head.grading.table import GRADERS
from schema_head.model.settings import is_url
from schema_head.protocol import SetupError
from schema_head.scoring.settings import number

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
ACCURATE = "sentence-transformers/all-mpnet-base-v2@e8c3b32edf5434bc2275fc9bab85f82640a19130"


def _parser() -> argparse.ArgumentParser:
    parser = Parser(__doc__)
    add_data_flags(
        parser,
        questions="wording, descriptions and score levels, as JSON (default: made from the label columns)",
        label_column="a column of labels",
    )
    add = parser.add_argument
    add("--output", required=True, type=Path, metavar="DIR", help="the model folder to write")
    add("--minutes", type=number(0.01, kind=float), metavar="N", help="the time to fit into (default: the recipe's)")
    add("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    teacher = "answers the unlabelled rows: as --model elsewhere; a server's key is in $SCHEMA_HEAD_TEACHER_KEY"
    add("--teacher", metavar="MODEL|URL", help=teacher)
    add = parser.add_argument_group("aligning a grader with your labels").add_argument
    add("--grader", choices=list(GRADERS), help="learn from what it asks about each labelled row")
    add("--column", **COLUMN_FLAG)
    group = parser.add_argument_group("recipe (default: chosen from the data)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--multilingual", dest="backbone", action="store_const", const=MULTILINGUAL, help="for rows in 50 languages")
    add("--accurate", dest="backbone", action="store_const", const=ACCURATE, help="a larger encoder: about 6x the time")
    add("--backbone", metavar="NAME|DIR", help="any other sentence encoder, for a fixed-label model")
    add = group.add_argument
    add("--from", dest="start", metavar="NAME|DIR", help="continue from this model: for grading and varied questions")
    add("--adapter", metavar="DIR", help="the LoRA adapter that a published checkpoint in --from needs")
    add("--config", type=Path, metavar="FILE", help="a recipe of your own, like those in configs/")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    if any(is_url(name or "") for name in (args.start, args.backbone)):
        parser.error("--from and --backbone need a model's weights; another server can be the --teacher")
    if args.column and not args.grader:
        parser.error("--column needs --grader")
    for flag in ("text_column", "tag_separator", "teacher"):
        if args.grader and getattr(args, flag):
            parser.error(f"--{flag.replace('_', '-')} does not go with --grader")
    try:
        _train(args)
    except (SetupError, OSError) as error:
        from schema_head.evaluation.terminal import printable

        sys.exit("\n".join(f"error: {printable(line)}" for line in str(error).split("\n")))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command to resume.")


def _again(args: argparse.Namespace, review_list: str) -> str:
    """This command with a review list as a further input, and a new output. A teacher's key is left out."""
    from schema_head.model.remote.address import parse_address

    usual, words = _parser(), ["train-head", *args.data, args.output / review_list]
    given = vars(args) | {"teacher": str(parse_address(args.teacher)) if is_url(args.teacher or "") else args.teacher}
    for name in ("questions", "sheet", "encoding", "tag_separator", "teacher", "backbone", "config", "minutes"):
        words += [f"--{name.replace('_', '-')}={given[name]}"] * (given[name] != usual.get_default(name))
    words += [f"--text-column={name}" for name in column_names(args.text_column)]
    words += [f"--label-column={name}" for name in args.label_column]
    output = args.output.resolve() if args.output.name in ("", "..") else args.output
    free = next(path for number in count(2) if not (path := output.with_name(f"{output.name}-{number}")).exists())
    return shlex.join(map(str, [*words, f"--output={free}"]))


def _train(args: argparse.Namespace) -> None:
    # Imported late, so that --help, a mistyped flag and bad data do not wait for torch.
    from schema_head.data.inputs import read_questions
    from schema_head.data.tables import Reading
    from schema_head.evaluation.grading import Grading
    from schema_head.evaluation.terminal import progress_bars, say, warn
    from schema_head.training.data import check_labels, check_rows, read_data

    questions = read_questions(args.questions) if args.questions else {}
    grading = Grading([args.grader], questions, args.column) if args.grader else None
    if grading and len(grading.graders) > 1:
        raise SetupError("With --grader, --questions is for a rubric's one question. Train on the others apart.")
    reading = Reading(grading.questions if grading else questions, args.text_column, {}, args.sheet, args.encoding)
    data = read_data(args.data, reading, args.label_column, args.output, warn, args.tag_separator)
    if grading:
        check_rows(grading, data)
    if not args.teacher:
        check_labels(data)
    warn(f"Read {len(data.records) + len(data.unlabelled)} rows.")
    if tags := data.reading.tags:
        warn(f"{tags.column}: {len(tags.names)} tags, each a noul.")
    for key, known in data.questions.items():
        if tags and key in tags.names:
            continue
        unseen = f" No row has {', '.join(map(repr, known.unseen))}." if known.unseen else ""
        warn(f"{key}: a {known.question.type} with {len(known.question.options)} labels.{unseen}")

    from schema_head.model.runtime import tune_process
    from schema_head.training.aligning import align
    from schema_head.training.choice import choose_recipe
    from schema_head.training.run import REPORT_FILE, train

    tune_process(training=True)
    flags = {name: getattr(args, name) for name in ("config", "start", "adapter", "backbone", "minutes", "grader")}
    recipe, reason = choose_recipe(fixed=data.fixed, **flags)
    warn(reason)
    with progress_bars() as progress:
        if grading:
            lines = align(grading, recipe, data, args.output, args.device, progress)
        else:
            lines = train(recipe, data, args.output, args.device, progress, args.teacher, again=partial(_again, args))
    for line in lines:
        say(line)
    say(f"Report: {args.output / REPORT_FILE}")
    say(f"Wrote {args.output}. Serve it with: serve-head --model {shlex.quote(str(args.output.resolve()))}")
