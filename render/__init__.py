"""Layouts: a request as blocks of tokens, with the spans that a model reads. It imports no torch."""
