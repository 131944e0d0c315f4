"""Asks a second model the questions of which the first is unsure, and joins the two answers."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from schema_head.protocol import Array, Request, RequestError, Response
from schema_head.protocol.answers import SCOPE_FIELDS
from schema_head.scoring.answers import confidence
from schema_head.scoring.outcomes import Body, Reply, amended, shares_of, warnings_of
from schema_head.scoring.remote import RemoteScorer
from schema_head.scoring.served import ServedModel
from schema_head.scoring.settings import ConfidenceMethod
from schema_head.scoring.strategy import Call, Plan, Step

FAILED = "The second model gave no answer, so the first model's stands for {} of the questions. {}"


def blend(first: Array, second: Array, *, out_of_scope: bool) -> Array:
    """The mean, since two models err on different questions. Outside its scope, the first model has no say."""
    return second if out_of_scope else (first + second) / 2


@dataclass(frozen=True)
class Escalation:
    to: ServedModel | RemoteScorer
    below: float

    @property
    def identity(self) -> dict[str, Any]:
        """Equal only for the same answers, as far as can be known here."""
        if isinstance(self.to, RemoteScorer):
            return {"below": self.below, "server": self.to.client.base_url.netloc.decode()}
        dtype = {"dtype": "int8"} if self.to.info.dtype == "int8" else {}  # Stored runs name no other, and must resume.
        return {"below": self.below, "model": self.to.name, "fingerprint": self.to.info.fingerprint, **dtype}

    def follow(
        self,
        body: Body,
        request: Request,
        first: Response,
        plan: Callable[[Request, ServedModel], Plan],
        respond: Callable[[Plan, Any], Response],
        method: ConfidenceMethod,
    ) -> Generator[Step, Any, Response]:
        """The rest of a strategy whose first pass gave `first`."""
        answers = {key: answer.model_copy(update={"x_model": first.model}) for key, answer in first.answers.items()}
        shares = {key: shares_of(question, answers[key]) for key, question in request.questions.items()}
        outside = {key for key, answer in answers.items() if getattr(answer, "x_out_of_scope", False)}
        unsure = {
            key: one for key, one in request.questions.items() if key in outside or shares[key].max() < self.below
        }
        if not unsure or (isinstance(self.to, ServedModel) and self.to.name == first.model):
            return first.model_copy(update={"answers": answers})
        try:
            if isinstance(self.to, RemoteScorer):
                sent = body | {"questions": {key: body["questions"][key] for key in unsure}}
                if options := body.get("options"):
                    sent["options"] = {name: value for name, value in options.items() if name != "evidence"}
                reply = yield Call(self.to, sent)
                name = f"remote:{reply.response.get('model') or self.to.model}"
            else:
                second = replace(plan(request.model_copy(update={"questions": unsure}), self.to), escalates=True)
                reply, name = Reply(respond(second, (yield second)).wire(), 0.0), self.to.name
            theirs = {key: reply.distribution(key, one, list(one.options)) for key, one in unsure.items()}
        except RequestError as error:
            return amended(first, answers, 0, [FAILED.format(len(unsure), error)])
        for key, question in unsure.items():
            p = blend(shares[key], np.array(theirs[key]), out_of_scope=key in outside)
            joined = question.answer(p, confidence(p, question, method), answers[key].logprobs)
            answers[key] = joined.model_copy(update={"x_model": name, **answers[key].model_dump(include=SCOPE_FIELDS)})
        usage = reply.response.get("usage")
        tokens = usage.get("input_tokens") if isinstance(usage, dict) else None
        warnings = [f"{name}: {warning}" for warning in warnings_of(reply.response)]
        return amended(first, answers, max(tokens, 0) if isinstance(tokens, int) else 0, warnings)
