#!/usr/bin/env python3
"""Serve POST /v1/systemone. With no flags, the bundled model `base` answers on http://127.0.0.1:30171."""

import argparse
import os
import sys
from collections.abc import Sequence

from render.errors import SetupError
from scoring.settings import KEY_VARIABLE, add_model_flags, at_least, settings_from


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_model_flags(parser)
    add = parser.add_argument_group("serving").add_argument
    add("--host", default="127.0.0.1", help="default %(default)s")
    add("--port", type=at_least(0), default=30171, help="default %(default)s; 0 takes a free one")
    add(
        "--api-key",
        default=os.environ.get(KEY_VARIABLE),
        metavar="KEY",
        help=f"required on /v1/* (default ${KEY_VARIABLE})",
    )
    add(
        "--batch-wait-ms",
        type=at_least(0, float),
        default=5.0,
        metavar="MS",
        help="the longest wait for other requests on their way; a lone one never waits (default %(default)s)",
    )
    add(
        "--max-queue", type=at_least(1), default=128, metavar="N", help="requests held before 429 (default %(default)s)"
    )
    add(
        "--request-timeout",
        type=at_least(0.001, float),
        default=120.0,
        metavar="S",
        help="seconds before 504 (default %(default)s)",
    )
    add("--confidence", choices=["entropy", "hosted"], help="the formula of the confidence field (default entropy)")
    add("--any-model-name", action="store_true", help="answer an unknown model name with the first model, not 404")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.api_key is not None and not args.api_key.strip():
        parser.error(f"the API key is blank: check --api-key and ${KEY_VARIABLE}")
    try:
        _serve(args)
    except SetupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _serve(args: argparse.Namespace) -> None:
    from serving.server import bind, serve

    with bind(args.host, args.port) as listener:
        # Imported late, so that --help, a mistyped flag and a taken port do not wait for torch.
        from model.runtime import release_threads, tune_process
        from scoring.loading import load
        from serving.app import Policy, create_app

        tune_process()
        scorer = load(settings_from(args))
        release_threads()
        policy = Policy(args.api_key and args.api_key.strip(), args.batch_wait_ms, args.max_queue, args.request_timeout)
        info = scorer.models[0].info()
        serve(create_app(scorer, policy), listener, {key: info[key] for key in ("model", "head_params", "device")})


if __name__ == "__main__":
    main()
