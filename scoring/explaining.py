"""Adds evidence to a response: runs each question's search, and reads the parts that they share only once."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from schema_head.model.predictor import Gaze, Logits
from schema_head.protocol import Array, RequestError, Response
from schema_head.protocol.answers import Evidence
from schema_head.protocol.errors import QUICK_WAY, too_large
from schema_head.render.blocks import Encoded, Source, computed_tokens
from schema_head.render.excerpts import Cutter, Excerpt, excerpts
from schema_head.scoring.answers import probabilities, shares_of
from schema_head.scoring.evidence import Kept, plan_search, strongest
from schema_head.scoring.outcomes import amended
from schema_head.scoring.strategy import Plan, effort

FAILED = "The answers have no evidence. {}"
SECOND_ROUND = 0.5  # About its tokens, against the first round's.

Round = list[tuple[Kept, list[str], Encoded]]  # Each part of the state, the questions asked of it, and that request.


class Explainer:
    def __init__(self, plan: Plan, max_work: int | None) -> None:
        """Plans the searches. A request that would pass `max_work` with them is refused before any work."""
        self._plan, self._max_work = plan, max_work
        self._tokens = self._read_tokens = 0  # As they were planned, and as the model counted them.
        passages, questions = excerpts(plan.request.state), plan.request.questions
        self._cutter = Cutter(plan.request.state, passages)
        sources = plan.encoded.sources or [None] * len(questions)
        self._passages = [_among(passages, read) for read in sources]
        self._readings: dict[str, dict[Kept, Array]] = {key: {} for key in questions}
        if plan.encoded.watched:  # Until it is known where the questions look, any passages serve to count the work.
            self._begin([lambda _: 0.0] * len(questions), 1)
        else:
            self._begin([None] * len(questions), 1 + SECOND_ROUND)

    def _begin(self, gazes: Sequence[Gaze | None], allowance: float) -> None:
        questions, self._tokens = self._plan.request.questions, 0
        self._searches = dict(zip(questions, map(plan_search, self._passages, questions.values(), gazes), strict=True))
        self._first = self._encode({key: search.first for key, search in self._searches.items()}, allowance)

    def follow(self, response: Response, gazes: Sequence[Gaze]) -> Generator[Plan, Any, Response]:
        """Goes on with a strategy that has given `response`, and adds the evidence to that."""
        asked, readings = self._plan.request.questions, self._readings
        p = {key: shares_of(question, response.answers[key]) for key, question in asked.items()}
        try:
            if gazes:
                self._begin(gazes, 1)
            searches = self._searches
            yield from self._read(self._first)
            yield from self._read(self._encode({key: searches[key].second(p[key], readings[key]) for key in asked}, 1))
        except RequestError as error:
            return amended(response, response.answers, 0, [FAILED.format(error)])
        answers = {}
        for key, answer in response.answers.items():
            found = [
                Evidence(text=one.text, start=one.start, end=one.end, weight=weight, path=list(one.path) or None)
                for one, weight in strongest(searches[key].weights(p[key], readings[key]))
            ]
            answers[key] = answer.model_copy(update={"x_evidence": found})
        return amended(response, answers, self._read_tokens, [])

    def _encode(self, wanted: Mapping[str, Iterable[Kept]], allowance: float) -> Round:
        askers: dict[Kept, list[str]] = defaultdict(list)
        for key, parts in wanted.items():
            for kept in dict.fromkeys(parts):
                if kept not in self._readings[key]:
                    askers[kept].append(key)
        request, found = self._plan.request, []
        options = request.options.model_copy(update={"permutations": 1, "evidence": False})
        for kept, keys in askers.items():
            changes = {"state": self._cutter.only(kept), "questions": {key: request.questions[key] for key in keys}}
            encoded = self._plan.model.predictor.encode(request.model_copy(update=changes | {"options": options}))
            self._tokens += encoded.input_tokens
            total = self._plan.encoded.input_tokens + round(allowance * self._tokens)
            if self._max_work is not None and total > self._max_work:
                raise too_large(
                    f"With its evidence the request takes at least {total} tokens, and this server's limit is "
                    f"{self._max_work}. Ask fewer questions at once, or without evidence."
                    + f" {QUICK_WAY}"
                    * self._plan.encoded.in_windows
                )
            found.append((kept, keys, encoded))
        return found

    def _read(self, parts: Round) -> Generator[Plan, Logits, None]:
        if not parts:
            return
        own, request = tuple(encoded for _, _, encoded in parts), self._plan.request
        tokens = sum(computed_tokens(one.prompts) for one in own)
        logits = yield replace(self._plan, parts=own, tokens=tokens, effort=sum(map(effort, own)))
        for kept, keys, encoded in parts:
            self._read_tokens += logits.input_tokens(encoded)
            for key, rows in zip(keys, logits.by_request[encoded], strict=True):
                if not np.isfinite(rows).all():
                    raise RequestError("scoring_failed", "The model gave a logit that is not finite.", status=500)
                temperature = self._plan.model.info.temperatures.get(request.questions[key].type, 1.0)
                self._readings[key][kept] = probabilities(rows, temperature, request.options)


def _among(passages: Sequence[Excerpt], read: Sequence[Source] | None) -> Sequence[Excerpt]:
    """The passages that the model read. What it left out of a long state cannot have moved its answer."""
    if read is None:
        return passages
    spans = defaultdict(list)
    for path, span in read:
        spans[path].append(span)

    def was_read(one: Excerpt) -> bool:
        whole = any(None in spans.get(one.path[:depth], ()) for depth in range(len(one.path) + 1))
        return whole or any(span and span.start < one.end and one.start < span.stop for span in spans.get(one.path, ()))

    return list(filter(was_read, passages))
