"""Internal. Turns a request into blocks of tokens and spans. Imports no torch."""
