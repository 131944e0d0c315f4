"""Asks a second model the questions of which the first is unsure, and joins the two answers."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

from schema_head.model.predictor import Logits
from schema_head.protocol import Array, Request, RequestError, Response
from schema_head.protocol.answers import SCOPE_FIELDS
from schema_head.scoring.answers import confidence, shares_of
from schema_head.scoring.outcomes import amended
from schema_head.scoring.served import ServedModel
from schema_head.scoring.settings import ConfidenceMethod
from schema_head.scoring.strategy import Plan

FAILED = "The second model gave no answer, so the first model's stands for {} of the questions. {}"


def blend(first: Array, second: Array, *, out_of_scope: bool) -> Array:
    """Averages two models' probabilities, as they err on different questions. Out of scope, the second decides."""
    return second if out_of_scope else (first + second) / 2


def local_identity(model: ServedModel) -> dict[str, Any]:
    """What decides the answers of a loaded model."""
    info = model.info
    facts = {"fingerprint": info.fingerprint, "temperatures": dict(info.temperatures), "dtype": info.dtype}
    return {"model": model.name, **facts}


@dataclass(frozen=True)
class Escalation:
    to: ServedModel
    below: float

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the second model's answers. Of one on another server, the responses tell the rest."""
        if server := self.to.spec.server:
            return {"below": self.below, "server": server.client.address.host}
        return {"below": self.below, **local_identity(self.to)}

    def follow(
        self,
        request: Request,
        first: Response,
        plan: Callable[[Request, ServedModel], Plan],
        respond: Callable[[Plan, Logits], Response],
        method: ConfidenceMethod,
    ) -> Generator[Plan, Any, Response]:
        """Goes on with a strategy whose first pass gave `first`: asks the second model, and joins the answers."""
        answers = {key: answer.model_copy(update={"x_model": first.model}) for key, answer in first.answers.items()}
        shares = {key: shares_of(question, answers[key]) for key, question in request.questions.items()}
        outside = {key for key, answer in answers.items() if getattr(answer, "x_out_of_scope", False)}
        unsure = {
            key: one for key, one in request.questions.items() if key in outside or shares[key].max() < self.below
        }
        if self.to.name == first.model:
            unsure = {}
        elif self.to.remote:
            first = _noting(first, {"below": self.below}, trained=False)  # Its address is not the caller's business.
        else:
            first = _noting(first, self.identity, trained=self.to.was_trained_on(request.state))
        if not unsure:
            return first.model_copy(update={"answers": answers})
        try:
            second = replace(plan(request.model_copy(update={"questions": unsure}), self.to), escalates=True)
            logits: Logits = yield second
            reply, name = respond(second, logits), self.to.name
        except RequestError as error:
            first = _noting(first, {"failed": True}, trained=False)
            return amended(first, answers, 0, [FAILED.format(len(unsure), error)])
        if told := logits.about(second.encoded).told:
            facts = {"below": self.below, "remote": told.identity} | ({"failed": True} if told.unescalated else {})
            first, name = _noting(first, facts, trained=told.trained), f"remote:{told.identity['model']}"
        for key, question in unsure.items():
            if key in outside and getattr(reply.answers[key], "x_out_of_scope", False):
                continue  # Neither model knows such a text.
            p = blend(shares[key], shares_of(question, reply.answers[key]), out_of_scope=key in outside)
            joined = question.answer(p, confidence(p, question, method), answers[key].logprobs)
            answers[key] = joined.model_copy(update={"x_model": name, **answers[key].model_dump(include=SCOPE_FIELDS)})
        warnings = [f"{name}: {warning}" for warning in reply.metadata.x_warnings]
        return amended(first, answers, reply.usage.input_tokens, warnings)


def _noting(response: Response, escalation: dict[str, Any], *, trained: bool) -> Response:
    """The response, with this added to what its metadata says of the second model."""
    known = (response.metadata.x_escalation or {}) | escalation
    told = {"x_escalation": known, "x_trained": response.metadata.x_trained or trained or None}
    return response.model_copy(update={"metadata": response.metadata.model_copy(update=told)})
