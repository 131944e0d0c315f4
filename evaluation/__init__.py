"""Scores labelled records, and reports accuracy, calibration and thresholds."""
