#!/usr/bin/env python3
"""Train a schema head and a LoRA adapter on labelled requests. Run the same command again to resume."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from render.errors import SetupError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="JSON Lines files, or folders of them")
    parser.add_argument("--config", required=True, type=Path, metavar="FILE", help="a recipe, like configs/base.toml")
    parser.add_argument("--output", required=True, type=Path, metavar="DIR", help="the model folder to write")
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    # Imported late, so that --help and a mistyped flag do not wait for torch.
    from evaluation.progress import progress_bars
    from model.runtime import tune_process
    from training.recipe import read_recipe
    from training.run import train

    tune_process()
    try:
        recipe = read_recipe(args.config)
        with progress_bars() as progress:
            train(recipe, args.data, args.output, args.device, progress)
    except SetupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command to resume.")
    print(f"Wrote {args.output}. Serve it with: serve-head --model {args.output.resolve()}")


if __name__ == "__main__":
    main()
