"""The wire format: requests, the three question types, answers, errors and limits. It imports no torch."""
