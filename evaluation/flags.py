"""Score files of requests or tables of text, measure against gold labels, calibrate, and find a safe threshold.

Run the same command again to resume. Exit status: 0 done, 1 some rows were not scored, 2 could not finish,
3 below --min-accuracy or --min-pass-rate.
"""

import argparse
import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from schema_head.data.flags import COLUMN_FLAG, Parser, add_data_flags
from schema_head.model.settings import KEY_VARIABLE, Calling, is_url
from schema_head.scoring.settings import Settings, add_model_flags, number, settings_from

STREAM = "-"  # Standard input as DATA, and standard output as --output. A file of that name is written ./-


class _GraderNames:
    """The names of the graders, which are imported only if they are needed. A pipe should start at once."""

    def __iter__(self) -> Iterator[str]:
        from schema_head.grading.table import GRADERS

        return iter(GRADERS)


def _path(text: str) -> Path | None:
    return None if text == STREAM else Path(text)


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
        path=_path,
        questions="the questions to ask of each row, as JSON (default: each model's own)",
        label_column="a gold column that is not named after its question",
    )
    add = parser.add_argument
    output = "a new folder, that of the run to resume, or - for JSON Lines on standard output; DATA may then be - too"
    add("--output", required=True, type=_path, metavar="DIR", help=output)
    rotations = "rotations of the options, 1 to 16 (default: each row's own, or 1)"
    add("--permutations", type=number(1, 16), metavar="K", help=rotations)
    reading = "read every passage of a long state (default), or only the likeliest, which is faster"
    add("--read-all", action=argparse.BooleanOptionalAction, help=reading)
    add("--evidence", action="store_true", help="add the passages that decided each answer, which is slower")
    add = parser.add_argument_group("grading a model's outputs").add_argument
    add(
        "--grader",
        action="append",
        default=[],
        choices=_GraderNames(),
        metavar="NAME",
        help="%(choices)s; repeats; --questions run beside them",
    )
    add("--column", **COLUMN_FLAG)
    each = partial(add, action="append", default=[], type=_for_grader)
    each("--min-pass-rate", metavar="[GRADER=]RATE", help="exit with status 3 if fewer rows pass; repeats")
    each("--cut-off", metavar="[GRADER=]P", help="pass above this probability, in place of 0.5; repeats")
    add = parser.add_argument_group("decisions").add_argument
    add("--baseline", type=Path, metavar="RUN", help="an earlier --output, or a server's log, to say what has changed")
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


def parse_flags(argv: Sequence[str] | None) -> argparse.Namespace:
    """The flags, once they are known to go together. A stream is None in `data` and as `output`."""
    parser = _parser()
    args = parser.parse_args(argv)
    if args.output is None:
        _check_pipe(parser, args)
    elif None in args.data:
        parser.error("standard input goes with --output -. For a report, save the rows in a file")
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
    for flag in ("column", "min_pass_rate", "cut_off"):
        if getattr(args, flag) and not args.grader:
            parser.error(f"--{flag.replace('_', '-')} needs --grader")
    if any(value in (0, 1) for _, value in args.cut_off):
        parser.error("--cut-off must be above 0 and below 1")
    if args.baseline and len(args.model or ()) > 1:
        parser.error("--baseline is the run of one model, so give --model once")
    if args.baseline and args.baseline.resolve() == args.output.resolve():
        parser.error("--baseline and --output are the same folder; give this run a new one")
    if args.grader:
        _check_graders(parser, args)
    return args


def _check_graders(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    from schema_head.grading.table import GRADERS

    no_evidence = not any(GRADERS[name].gives_evidence for name in args.grader)
    for flag in ("text_column", "tag_separator", "calibrate", *["evidence"] * no_evidence):
        if getattr(args, flag):
            parser.error(f"--{flag.replace('_', '-')} does not go with --grader {', '.join(args.grader)}")


def _check_pipe(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    for flag in ("grader", "baseline", "calibrate", "max_error", "min_accuracy"):
        if getattr(args, flag) not in (None, []):
            parser.error(f"--{flag.replace('_', '-')} needs a folder as --output")
    if len(args.model or ()) > 1:
        parser.error("comparing models needs a folder as --output")
    if None in args.data and len(args.data) > 1:
        parser.error("give either - or files")
