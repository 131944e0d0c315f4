"""Reads a server's model through /v1/systemone. Each rotation is a call of its own, so no option is sent."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from schema_head.model.remote.client import Client
from schema_head.model.remote.faults import REFUSED
from schema_head.model.remote.reader import Call, Heard, Order, counted, encodable, too_many_options
from schema_head.model.remote.routes import ask
from schema_head.protocol import Array, Question, Request, RequestError
from schema_head.protocol.replies import distribution, warnings_of
from schema_head.render.images import refuse_images
from schema_head.render.prose import EMPTY, prose

USUAL_QUESTIONS, USUAL_OPTIONS = 64, 26  # The most that Ollama and vLLM take in one request.
# The probability that an answer's zeros share, since a logit must be finite.
ROUNDED_ZEROS, EXACT_ZEROS = 0.002, 1e-9
NO_STATE = "(empty)"  # Ollama refuses an empty state, and evidence asks what the answer is without any.


@dataclass(frozen=True)
class SystemOne:
    client: Client
    model: str
    ours: bool = False  # It is Schema Head, which takes every request that we do.
    rounds: bool = False  # Its probabilities have two decimals.

    name = "system-one"

    def calls(self, request: Request) -> Iterator[Call]:
        shared = self._shared(request)
        size, most = len(json.dumps(shared["state"], ensure_ascii=False)), USUAL_QUESTIONS
        for turn in range(request.options.permutations):
            # Only a choice has an order that a request can change. A lone option needs no asking.
            due = [
                (key, question.rotation(turn))
                for key, question in request.questions.items()
                if turn < (len(question.options) if question.named else 1) and (self.ours or len(question.options) > 1)
            ]
            for part in filter(None, [due] if self.ours else (due[at : at + most] for at in range(0, len(due), most))):
                questions = {key: self._written(request.questions[key], order) for key, order in part}
                send = partial(self._send, shared | {"questions": questions}, request.questions, dict(part))
                yield Call(size + len(json.dumps(questions, ensure_ascii=False)), send)

    def _shared(self, request: Request) -> dict[str, Any]:
        """The fields that all of a request's calls have."""
        if not self.ours:
            refuse_images(request)
            blank = (request.state.strip() if isinstance(request.state, str) else request.state) in EMPTY
            return {"model": self.model, "state": NO_STATE if blank else encodable(request.state)}
        extra = request.model_dump(include={"images", "assets"}, exclude_none=True)
        if not request.options.read_all:
            extra["options"] = {"read_all": False}
        return {"model": self.model, "state": request.state, **extra}

    def _written(self, question: Question, order: Order) -> dict[str, Any]:
        """The question with its options in this order. Other makers' engines get a string for every text."""
        options, written = list(question.options.items()), question.model_dump(exclude_unset=True)
        if self.ours:
            return written | {"criteria": dict(options[at] for at in order)} if question.named else written
        texts = {name: prose(text).strip() for name, text in (options[at] for at in order)}
        if question.named or question.ordered:
            usual, texts = "Which option fits best?", {name: text or name for name, text in texts.items()}
            criteria: object = texts if question.named else list(texts.values())
        else:
            usual, words = "Is this true?", {"true": "yes", "false": "no"}
            criteria = {name: text or words[name] for name, text in texts.items()} if any(texts.values()) else None
        written = {"type": question.type, "instructions": prose(question.instructions).strip() or usual}
        return dict(encodable(written | {"criteria": criteria} if criteria else written))

    async def _send(
        self, body: dict[str, Any], questions: Mapping[str, Question], orders: Mapping[str, Order], retries: int
    ) -> Heard:
        try:
            received = await ask(self.client, body, retries)
        except RequestError as error:
            widest = max(orders, key=lambda key: len(orders[key]))
            if error.code == REFUSED and (count := len(orders[widest])) > USUAL_OPTIONS:
                raise too_many_options(widest, count, f"some engines take only {USUAL_OPTIONS}. {error}") from None
            raise
        response = received.body
        logits = {(key, order): self._logits(response, key, questions[key]) for key, order in orders.items()}
        scores = {key: score for key in orders if (score := _scope_score(response, key)) is not None}
        return Heard(received, logits, counted(response, "input_tokens"), warnings_of(response), scores)

    def _logits(self, response: dict[str, Any], key: str, question: Question) -> Array:
        p = np.array(distribution(response, key, question, list(question.options)))
        if zeros := int((p == 0).sum()):
            p[p == 0] = (ROUNDED_ZEROS if self.rounds else EXACT_ZEROS) / zeros
        logits: Array = np.log(p)
        return logits


def _scope_score(response: dict[str, Any], key: str) -> float | None:
    """A fixed-label model's out-of-scope score, unless a second model of that server answered in its place."""
    answer = response["answers"][key]
    own, score = answer.get("x_model") in (None, response.get("model")), answer.get("x_out_of_scope_score")
    return float(score) if own and isinstance(score, int | float) else None
