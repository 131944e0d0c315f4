"""Reduces one question's logits to its answer."""

import math

import numpy as np

from schema_head.protocol import Answer, Array, Options, Question
from schema_head.scoring.settings import ConfidenceMethod

CONFIDENCE_NAMES = {"entropy": "1 - normalized_entropy", "hosted": "hosted"}


def rotation_mean(scaled: Array) -> Array:
    """The mean softmax over the rotations of [..., rotations, options]. No entry may be above 0."""
    weights = np.exp(scaled)
    mean: Array = (weights / weights.sum(-1, keepdims=True)).mean(-2)
    return mean


def probabilities(logits: Array, type_temperature: float, options: Options) -> Array:
    """Turns logits of [rotations, options] into each option's probability, at the temperatures."""
    with np.errstate(over="ignore", under="ignore"):  # An extreme temperature rightly ends in weights of 0.
        p = rotation_mean((logits - logits.max(1, keepdims=True)) / type_temperature / options.effective_temperature)
    return p / float(p.sum())


def answer(
    question: Question, logits: Array, type_temperature: float, options: Options, method: ConfidenceMethod
) -> Answer:
    p, centred = probabilities(logits, type_temperature, options), logits - logits.max(1, keepdims=True)
    logprobs = None
    if options.return_logprobs:
        names, rows = list(question.options), centred - np.log(np.exp(centred).sum(1, keepdims=True))
        logprobs = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
    return question.answer(p, confidence(p, question, method), logprobs)


def scoped(given: Answer, score: float) -> Answer:
    return given.model_copy(update={"x_out_of_scope": score > 1, "x_out_of_scope_score": score})


def confidence(p: Array, question: Question, method: ConfidenceMethod) -> float:
    if len(p) == 1:
        return 1.0
    entropy = -float(p[p > 0] @ np.log(p[p > 0])) / math.log(len(p))
    return min(1.0, max(0.0, question.hosted_confidence(p) if method == "hosted" else 1 - entropy))


def shares_of(question: Question, answer: Answer) -> Array:
    return np.array(list(question.shares(dict(answer)).values()))
