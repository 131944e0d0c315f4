"""Serve POST /v1/systemone. With no flags, the bundled model `large` answers on http://127.0.0.1:30171."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from schema_head.data.flags import Parser
from schema_head.protocol import SetupError
from schema_head.scoring.settings import DEFAULT_PORT, add_model_flags, number
from schema_head.serving.policy import add_policy_flags


def _parser() -> argparse.ArgumentParser:
    parser = Parser(__doc__)
    parser.add_argument("--host", default="127.0.0.1", help="default %(default)s")
    parser.add_argument("--port", type=number(0), default=DEFAULT_PORT, help="default %(default)s; 0 takes a free one")
    add_model_flags(parser)
    add_policy_flags(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    # Until it serves there is nothing to finish, and an orderly exit would wait for a download's threads.
    # While it serves, uvicorn takes the signal, finishes the accepted requests, and then passes it on.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        _serve(args)
    except SetupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _serve(args: argparse.Namespace) -> None:
    from schema_head.serving.server import bind, serve

    with bind(args.host, args.port, loopback_only=args.api_key is None) as listener:
        # Imported late, so that --help, a mistyped flag and a taken port do not wait for torch.
        from schema_head.serving.app import start

        scorer, app = start(args)
        info = scorer.models[0].facts()
        facts = {key: info.get(key) for key in ("model", "head_params", "device")}
        serve(app.asgi, listener, facts, app.stopping, args.request_timeout)
