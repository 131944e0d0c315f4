"""Keeps `from scoring import ...` working. New code imports these names from `schema_head`."""

from pkgutil import extend_path

from schema_head import HeadScorer, RequestError, load_scorer

__all__ = ["HeadScorer", "RequestError", "load_scorer"]
__path__ = extend_path(__path__, __name__)  # Or this package would hide a user's own scoring/ folder.
