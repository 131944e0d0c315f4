"""Training recipes, and the files that a deployment copies."""
