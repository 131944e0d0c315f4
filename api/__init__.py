"""Predictions for a list of texts or a data frame."""
