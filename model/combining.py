"""One answer from a question's readings of different parts of a state."""

import numpy as np

from schema_head.protocol import Array

SOFTNESS = 2.3  # Raw logits are too sure of themselves to be compared as probabilities.
DEPARTURE_WEIGHT = 30.0
FIRST_WEIGHT = 1.0


def combine(logits: Array, samples: int = 0) -> Array:
    """Joins [readings, rotations, options] into [rotations, options]. The first reading is of the best passages.

    Parts that do not bear on the question all give much the same answer, whether that is yes or no. So a reading
    counts for more the further it departs from the usual one. If none departs, the result is near their mean.
    The last `samples` readings only help to tell which answer is usual: of two alone, each departs as far as the other.
    """
    if (windows := len(logits) - samples) == 1:
        return np.asarray(logits[0])
    p = _softmax(logits / SOFTNESS, axis=2)
    merit = DEPARTURE_WEIGHT * abs(p[:windows] - np.median(p, axis=0)).sum(2, keepdims=True) / 2
    merit[0] += FIRST_WEIGHT
    return np.asarray((_softmax(merit, axis=0) * logits[:windows]).sum(0))


def _softmax(values: Array, axis: int) -> Array:
    weights = np.exp(values - values.max(axis, keepdims=True))
    return np.asarray(weights / weights.sum(axis, keepdims=True))
