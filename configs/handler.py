"""For a host that calls a handler class as Hugging Face's inference toolkit does. See docs/deployment.md."""

from typing import Any, cast

from schema_head import load_scorer
from schema_head.protocol.misplaced import unwrapped


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self._scorer, _ = load_scorer(model=path or None)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return self._scorer.score(cast(dict[str, Any], unwrapped(data)))
