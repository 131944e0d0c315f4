"""Ray Serve replicas of the app. configs/ray.yaml names `build`."""

import argparse
from typing import Any

from ray import serve
from starlette.types import ASGIApp

from schema_head.data.flags import Parser
from schema_head.protocol import SetupError
from schema_head.scoring.settings import add_model_flags
from schema_head.serving.policy import add_policy_flags


class _Parser(Parser):
    def error(self, message: str) -> Any:
        raise SetupError(f"args.flags: {message}")


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = _Parser(None)
    add_model_flags(parser)
    add_policy_flags(parser)
    return parser.parse_args(flags)


class SchemaHead:
    def __init__(self, flags: list[str]) -> None:
        from schema_head.serving.app import start  # Only a replica needs torch.

        _, self._served = start(_parse(flags))

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._served.asgi

    def check_health(self) -> None:
        """Raises if the model can no longer answer, so that Ray replaces the replica."""
        if fault := self._served.fault():
            raise RuntimeError(fault)


def build(args: dict[str, Any]) -> Any:
    """Builds the Ray application. `args` may hold `flags`: those of serve-head, except --host and --port."""
    if args.keys() - {"flags"} or not isinstance(given := args.get("flags", []), list):
        raise SetupError("args takes only flags, a list such as [--model, large].")
    _parse(flags := list(map(str, given)))  # A mistake stops the deployment, not each replica in turn.
    return serve.deployment(serve.ingress()(SchemaHead)).bind(flags)
