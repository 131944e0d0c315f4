"""Finds rows that say the same in different languages. On both sides of a split, they would flatter the model."""

from collections.abc import Sequence

from torch import Tensor

from schema_head.model.label_term import Windows

LEAST_COSINE = 0.7
MOST_SHARED = 0.4  # Of the shorter text's tokens. Rewordings in one language share more.
MOST_VERSIONS = 12
ROWS_AT_ONCE = 512


def join_translations(states: Sequence[str], vectors: Tensor, texts: Sequence[Windows]) -> list[str]:
    """Returns the rows' names, `states`, with each translation of an earlier row renamed after that row."""
    tokens = [{token for window in text for token in window.ids[1:-1]} for text in texts]
    names: dict[str, str] = {}
    for start in range(0, len(states), ROWS_AT_ONCE):
        cosines, nearest = (vectors[start : start + ROWS_AT_ONCE] @ vectors.T).topk(min(MOST_VERSIONS, len(states)))
        for row, (own, others) in enumerate(zip(cosines.tolist(), nearest.tolist(), strict=True), start):
            if names.setdefault(states[row], states[row]) != states[row]:
                continue  # Only a group's first row adds to it, so that no chain joins a whole label.
            for cosine, other in zip(own, others, strict=True):
                shared = len(tokens[row] & tokens[other]) / max(1, min(len(tokens[row]), len(tokens[other])))
                if cosine >= LEAST_COSINE and shared <= MOST_SHARED:
                    names.setdefault(states[other], states[row])
    return [names[state] for state in states]
