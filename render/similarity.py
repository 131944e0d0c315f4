"""Leans a choice of many options toward those whose words are like the state's.

Each option is read alone, so the backbone cannot tell which of several fitting ones fits best. Word vectors often can.
"""

from collections.abc import Collection, Sequence

import numpy as np

from schema_head.protocol import Array
from schema_head.render.blocks import Ids
from schema_head.render.selection import Vectors, rarity

FEW_OPTIONS, MANY_OPTIONS = 4, 8  # The lean grows from nothing to its full weight between these counts.
SHORT_STATE_TOKENS = 128  # The mean vector of a longer text says less and less.


def leanings(state: Ids, options: Sequence[Collection[int]], vectors: Vectors, weight: float) -> tuple[float, ...]:
    """What is added to each option's logit, or nothing."""
    weight *= min(1, (len(options) - FEW_OPTIONS) / (MANY_OPTIONS - FEW_OPTIONS))
    if weight <= 0 or not state:
        return ()
    target = weight * min(1, SHORT_STATE_TOKENS / len(state)) * _direction(state, vectors)
    return tuple(float(target @ _direction(option, vectors)) for option in options)


def _direction(tokens: Collection[int], vectors: Vectors) -> Array:
    distinct = sorted(set(tokens))
    total: Array = np.array([rarity(token) for token in distinct]) @ vectors(distinct)
    return total / max(float(np.linalg.norm(total)), 1e-12)
