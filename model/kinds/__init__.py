"""The kinds of model, a file for each."""
