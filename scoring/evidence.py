"""Finds the passages that move one question's answer, by asking it again about parts of the state.

A small state is asked about without each passage in turn. That would cost too much for a larger one, whose passages
are read alone: those that the question attended to most or, if the model cannot tell that, first in groups and then
one by one from the groups that stand out.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from schema_head.model.predictor import Gaze
from schema_head.protocol import Array, Question
from schema_head.render.excerpts import Excerpt, size
from schema_head.render.prose import prose

MOST_PASSAGES = 3
# Costs are in characters. The budget is this many times the request's own, but enough for a small state.
EFFORT, LEAST_BUDGET = 2.4, 2400
GUIDED_EFFORT = 0.8  # In place of the first, where attention says which passages to read.
FEW, FEW_IN_FIELDS = 4, 8  # So many passages are removed in turn at any cost. Fields say little one at a time.
FRAME = 20  # What a model reads around a question.
GROUP_SHARE = 0.6  # Of the budget.
FEWEST_GROUPS, MOST_GROUPS, FEWEST_ALONE = 6, 12, 6
SHORT_FIELDS, MOST_SHORT_TESTS = 2000, 4
USUAL_QUANTILE = 0.25  # Of the parts: at least so many are taken to be irrelevant.
NEAREST = 3  # So many passages are read alone for sharing the question's words, whatever their group did.
FRAGMENT_WORDS = 3  # So short a passage, such as a heading, is never read quite alone.

Kept = frozenset[Excerpt]  # A part of the state.
Readings = Mapping[Kept, Array]  # The question's probabilities for each part.

_WORD = re.compile(r"\w{3,}")


class Removal:
    def __init__(self, passages: Sequence[Excerpt]) -> None:
        self._without = {one: frozenset(passages) - {one} for one in passages}
        self.first = list(self._without.values())

    def second(self, answer: Array, readings: Readings) -> list[Kept]:
        return []

    def weights(self, answer: Array, readings: Readings) -> dict[Excerpt, float]:
        best = answer.argmax()
        return {one: float(abs(answer[best] - readings[kept][best])) for one, kept in self._without.items()}


class Isolation:
    """A search that reads parts alone. Short fields, such as a claim beside its context, go with every part."""

    def __init__(self, passages: Sequence[Excerpt], question: Question, text: str, budget: float) -> None:
        self._short, self._noul = _short_fields(passages), question.type == "noul"
        self._context = frozenset(self._short)
        self._long = [one for one in passages if one not in self._context]
        self._extra, self._left = len(text) + size(self._short), budget - size(self._long)
        count = int((GROUP_SHARE * budget - size(self._long)) / self._extra)
        whole = len(self._long) * self._extra <= self._left
        count = len(self._long) if whole else min(MOST_GROUPS, max(FEWEST_GROUPS, count))
        self._groups = _grouped(self._long, count)
        self._left -= len(self._groups) * self._extra
        self._nearest = _nearest(self._long, " ".join([text, *(one.text for one in self._short)]))
        self.first = [self._context.union(group) for group in self._groups]

    def _departures(self, parts: Sequence[Kept], answer: Array, readings: Readings) -> list[float]:
        """How far each part's answer stands out. Parts that do not bear on the question all give much the same one."""
        table = np.array([readings[kept] for kept in parts])
        if not self._noul:
            # An unsure answer rests on several options, so a gain for each counts by that option's share in it.
            return list(map(float, (table - np.median(table, axis=0)).clip(min=0) @ (answer / answer.max())))
        # To a noul, an irrelevant part says no. So behind a no may be a denial, or a near miss.
        if answer.argmax():
            return list(map(float, abs(table[:, 1] - np.median(table[:, 1]))))
        return list(map(float, table[:, 0] - np.quantile(table[:, 0], USUAL_QUANTILE)))

    def _alone(self, one: Excerpt, groups: Sequence[Sequence[Excerpt]]) -> Kept:
        """The part that tests one passage. A fragment gets a dull passage too, as a guess on a few words stands out."""
        dull = (other for group in reversed(groups) for other in group if not _is_fragment(other))
        return self._context | {one, next(dull, one) if _is_fragment(one) else one}

    def _ranked(self, answer: Array, readings: Readings) -> list[Sequence[Excerpt]]:
        order = np.argsort(np.negative(self._departures(self.first, answer, readings)), kind="stable")
        return [self._groups[index] for index in order]

    def second(self, answer: Array, readings: Readings) -> list[Kept]:
        return self._singly(self._ranked(answer, readings))

    def _singly(self, groups: Sequence[Sequence[Excerpt]]) -> list[Kept]:
        """The parts that test short fields, and as many passages as the budget allows, from the first group on."""
        without = [self._context.union(groups[0]) - {one} for one in self._short[:MOST_SHORT_TESTS]]
        left = self._left - len(without) * (size(groups[0]) + self._extra)
        order = dict.fromkeys([*groups[0], *self._nearest, *(one for group in groups for one in group)])
        parts = [self._alone(one, groups) for one in order]
        fitting = sum(total <= left for total in accumulate(size(kept - self._context) + self._extra for kept in parts))
        return [*without, *parts[: max(fitting, FEWEST_ALONE, len(groups[0]))]]

    def weights(self, answer: Array, readings: Readings) -> dict[Excerpt, float]:
        groups = self._ranked(answer, readings)
        alone = {one: kept for one in self._long if (kept := self._alone(one, groups)) in readings}
        weights = dict(zip(alone, self._departures(list(alone.values()), answer, readings), strict=True))
        best, group = answer.argmax(), self._context.union(groups[0])
        for one in self._short[:MOST_SHORT_TESTS]:
            weights[one] = float(readings[group][best] - readings[group - {one}][best])
        return weights


class Guided(Isolation):
    """Reads alone the passages that the question attended to. Attention only says where to look, and is no evidence."""

    def __init__(self, passages: Sequence[Excerpt], question: Question, text: str, budget: float, gaze: Gaze) -> None:
        super().__init__(passages, question, text, budget)
        ranked = sorted(self._long, key=lambda one: -gaze(one.text))
        self._groups, self._left = [ranked[:MOST_PASSAGES], *([one] for one in ranked[MOST_PASSAGES:])], budget
        # Short fields are tested beside the first group.
        self.first = [self._context.union(self._groups[0])] * bool(self._short) + self._singly(self._groups)

    def _ranked(self, answer: Array, readings: Readings) -> list[Sequence[Excerpt]]:
        return self._groups

    def second(self, answer: Array, readings: Readings) -> list[Kept]:
        return []


Search = Removal | Isolation


def plan_search(passages: Sequence[Excerpt], question: Question, gaze: Gaze | None = None) -> Search:
    options = [f"{name} {prose(text)}" for name, text in question.options.items()]
    text = " ".join([prose(question.instructions), *options]) + " " * FRAME
    cost = size(passages) + len(text)
    budget = max(LEAST_BUDGET, (GUIDED_EFFORT if gaze else EFFORT) * cost)
    fields = any(isinstance(key, str) for one in passages for key in one.path)
    few = len(passages) <= (FEW_IN_FIELDS if fields else FEW) or len(passages) * cost <= budget
    if few:
        return Removal(passages)
    return Guided(passages, question, text, budget, gaze) if gaze else Isolation(passages, question, text, budget)


def strongest(weights: Mapping[Excerpt, float]) -> list[tuple[Excerpt, float]]:
    moving = [(one, weight) for one, weight in weights.items() if weight > 0]
    return sorted(moving, key=lambda pair: -pair[1])[:MOST_PASSAGES]


def _is_fragment(one: Excerpt) -> bool:
    return len(one.text.split()) <= FRAGMENT_WORDS


def _short_fields(passages: Sequence[Excerpt]) -> list[Excerpt]:
    """The passages of an object's short fields, which are together under a third of its text."""
    fields, wrappers = defaultdict(list), 0
    while all(len(one.path) > wrappers and one.path[wrappers] == passages[0].path[wrappers] for one in passages):
        wrappers += 1
    for one in passages:
        fields[tuple(key for key in one.path[wrappers : wrappers + 1] if isinstance(key, str))].append(one)
    ordered, most = sorted(fields.values(), key=size), min(SHORT_FIELDS, size(passages) / 3)
    count = sum(total <= most for total in accumulate(map(size, ordered)))
    # Where all fields are alike, as in a form, none of them is the context of the others.
    while count and size(ordered[count]) < 2 * sum(map(size, ordered[:count])):
        count -= 1
    return [one for field in ordered[:count] for one in field]


def _grouped(passages: Sequence[Excerpt], count: int) -> list[Sequence[Excerpt]]:
    """Puts neighbouring passages into groups of like size."""
    if count >= len(passages):
        return [[one] for one in passages]
    groups, total = defaultdict(list), size(passages)
    for one, end in zip(passages, accumulate(len(one.text) + 1 for one in passages), strict=True):
        groups[(end - 1) * count // total].append(one)
    return list(groups.values())


def _nearest(passages: Iterable[Excerpt], text: str) -> list[Excerpt]:
    asked = set(_WORD.findall(text.casefold()))
    shared = {one: asked.intersection(_WORD.findall(one.text.casefold())) for one in passages}
    counts = Counter(word for words in shared.values() for word in words)
    scores = {one: math.fsum(math.log(len(shared) / counts[word]) for word in words) for one, words in shared.items()}
    return sorted((one for one in scores if scores[one] > 0), key=lambda one: -scores[one])[:NEAREST]
