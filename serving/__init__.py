"""Internal. The HTTP service."""
