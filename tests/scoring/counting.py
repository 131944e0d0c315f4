"""A whole kind of model, without torch or tokens: an option's logit is how often the state names it."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from schema_head.model.predictor import Info, Logits
from schema_head.render.blocks import Encoded


@dataclass(frozen=True, eq=False)
class Counted(Encoded):
    counts: tuple = ()


class Counter:
    info = Info("Counts words.", date(2026, 1, 1), "0" * 16, "counts", 1000, "cpu", "float64")

    def encode(self, request, max_work=None):
        words, turns = request.state.split(), request.options.permutations
        rows = ([words.count(name) for name in question.options] for question in request.questions.values())
        return Counted((), len(words), counts=tuple(np.array([row] * turns, float) for row in rows))

    def cost(self, batch):
        return sum(encoded.input_tokens for encoded in batch)

    def logits(self, batch, *, pause=None):
        return Logits({encoded: list(encoded.counts) for encoded in batch}, 0.1, 0.0)


def recognises(spec):
    return (spec.root / "counter.json").is_file()


def load(spec, engines):
    return Counter()
