#!/usr/bin/env python3
"""Train a model on your own labels, from tables or labelled requests. Run the same command again to resume."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from evaluation.flags import add_data_flags
from render.errors import SetupError
from scoring.settings import at_least


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_data_flags(
        parser,
        questions="wording, descriptions and score levels, as JSON (default: made from the label columns)",
        label_column="a column of labels",
    )
    add = parser.add_argument
    add("--output", required=True, type=Path, metavar="DIR", help="the model folder to write")
    add("--minutes", type=at_least(0.01, float), metavar="N", help="the time to fit into (default: the recipe's)")
    add("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    add = parser.add_argument_group("recipe (default: chosen from the data)").add_argument
    add("--backbone", metavar="NAME|DIR", help="the sentence encoder of a fixed-label model")
    add("--from", dest="start", metavar="NAME|DIR", help="continue from this model: for grading and varied questions")
    add("--adapter", metavar="DIR", help="the LoRA adapter that a published checkpoint in --from needs")
    add("--config", type=Path, metavar="FILE", help="a recipe of your own, like those in configs/")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        _train(args)
    except (SetupError, OSError) as error:
        from evaluation.terminal import printable

        sys.exit("\n".join(f"error: {printable(line)}" for line in str(error).split("\n")))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command to resume.")


def _train(args: argparse.Namespace) -> None:
    # Imported late, so that --help, a mistyped flag and bad data do not wait for torch.
    from evaluation.inputs import read_questions
    from evaluation.tables import Reading
    from evaluation.terminal import say, warn
    from training.data import read_data

    questions = read_questions(args.questions) if args.questions else {}
    reading = Reading(questions, args.text_column, {}, args.sheet, args.encoding)
    data = read_data(args.data, reading, args.label_column, args.output, warn)
    warn(f"Read {len(data.records)} rows.")
    for key, known in data.questions.items():
        unseen = f" No row has {', '.join(map(repr, known.unseen))}." if known.unseen else ""
        warn(f"{key}: a {known.question.type} with {len(known.question.options)} labels.{unseen}")

    from evaluation.progress import progress_bars
    from model.runtime import tune_process
    from training.choice import choose_recipe
    from training.run import REPORT_FILE, train

    tune_process(training=True)
    flags = {name: getattr(args, name) for name in ("config", "start", "adapter", "backbone", "minutes")}
    recipe, reason = choose_recipe(fixed=bool(data.questions), **flags)
    warn(reason)
    with progress_bars() as progress:
        lines = train(recipe, data, args.output, args.device, progress)
    for line in lines:
        say(line)
    say(f"Report: {args.output / REPORT_FILE}")
    say(f"Wrote {args.output}. Serve it with: serve-head --model {shlex.quote(str(args.output.resolve()))}")


if __name__ == "__main__":
    main()
