"""The Python interface: predictions for a list of texts or a data frame, and the graders."""
