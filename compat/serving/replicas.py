"""For Ray files that name `serving.replicas:build`. With no __init__.py, this folder hides no user's own serving/."""

from schema_head.serving.replicas import build

__all__ = ["build"]
