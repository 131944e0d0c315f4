"""The HTTP service: its routes, its batcher and the playground."""
