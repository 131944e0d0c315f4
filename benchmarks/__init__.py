"""Measurements. Each is a ratio of two figures taken in one run."""
