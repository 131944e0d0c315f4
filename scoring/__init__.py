"""The public Python API. Every other name in this distribution is internal and may change."""

from typing import TYPE_CHECKING, Any

from render.errors import RequestError

if TYPE_CHECKING:
    from scoring.loading import load_scorer
    from scoring.scorer import HeadScorer

__all__ = ["HeadScorer", "RequestError", "load_scorer"]


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that the commands can parse their flags without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scoring.loading import load_scorer
    from scoring.scorer import HeadScorer

    return {"HeadScorer": HeadScorer, "load_scorer": load_scorer}[name]
