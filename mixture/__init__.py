"""Builds the training data of the bundled models. It is not installed with the package."""
