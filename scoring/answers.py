"""Reduces one question's logits to its answer."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from render.request import Options, Question
from scoring.settings import ConfidenceMethod

Array = NDArray[np.float64]

CONFIDENCE_NAMES = {"entropy": "1 - normalized_entropy", "hosted": "hosted"}


def rotation_mean(scaled: Array) -> Array:
    """The mean softmax over the rotations of [..., rotations, options]. No entry may be above 0."""
    weights = np.exp(scaled)
    mean: Array = (weights / weights.sum(-1, keepdims=True)).mean(-2)
    return mean


def answer(
    question: Question, logits: Array, type_temperature: float, options: Options, method: ConfidenceMethod
) -> dict[str, Any]:
    """`logits` is [rotations, options], in canonical order."""
    names = list(question.options)
    centred = logits - logits.max(1, keepdims=True)
    with np.errstate(over="ignore", under="ignore"):  # An extreme temperature rightly ends in weights of 0.
        p = rotation_mean(centred / type_temperature / options.effective_temperature)
    p /= p.sum()

    result: dict[str, Any] = {"type": question.type}
    if question.type == "noul":
        result["noul"] = float(p[0])
    else:
        if question.type == "choice":
            result["choice"] = names[int(p.argmax())]
        else:
            result["score"] = min(float(p @ np.arange(len(p))), len(p) - 1.0)
            result["legend"] = {name: name if level is None else level for name, level in question.options.items()}
        result["probabilities"] = dict(zip(names, p.tolist(), strict=True))
        result["confidence"] = min(1.0, max(0.0, _confidence(p, question, method)))
    if options.return_logprobs:
        logprobs = centred - np.log(np.exp(centred).sum(1, keepdims=True))
        result["logprobs"] = [dict(zip(names, row, strict=True)) for row in logprobs.tolist()]
    return result


def _confidence(p: Array, question: Question, method: ConfidenceMethod) -> float:
    count = len(p)
    if count == 1:
        return 1.0
    if method == "entropy":
        return 1 + float(p[p > 0] @ np.log(p[p > 0])) / math.log(count)
    if question.type == "choice":
        return (float(p.max()) - 1 / count) / (1 - 1 / count)
    levels = np.arange(count)
    return 1 - float(p @ abs(levels - p.argmax()) / abs(levels - (count - 1) / 2).mean())
