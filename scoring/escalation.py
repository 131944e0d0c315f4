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
    """Averages two models' probabilities, as they err on different questions. Out of scope, the second decides."""
    return second if out_of_scope else (first + second) / 2


def local_identity(model: ServedModel) -> dict[str, Any]:
    """What decides the answers of a model in this process."""
    info = model.info
    facts = {"fingerprint": info.fingerprint, "temperatures": dict(info.temperatures), "dtype": info.dtype}
    return {"model": model.name, **facts}


def remote_identity(server: RemoteScorer, response: dict[str, Any]) -> dict[str, Any]:
    """What decides the answers of a server's model, as far as its response says."""
    metadata = response.get("metadata") or {}
    identity = {
        "model": response.get("model") or server.model,
        "fingerprint": metadata.get("x_fingerprint"),
        "temperatures": metadata.get("temperature_by_type") or {},
    }
    if dtype := metadata.get("x_dtype"):
        identity["dtype"] = dtype
    if isinstance(second := metadata.get("x_escalation"), dict):
        # These two tell what became of one request.
        identity["escalation"] = {key: value for key, value in second.items() if key not in ("remote", "failed")}
    return identity


@dataclass(frozen=True)
class Escalation:
    to: ServedModel | RemoteScorer
    below: float

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the second model's answers, as far as can be known before a server has given any."""
        if isinstance(self.to, RemoteScorer):
            return {"below": self.below, "server": self.to.client.base_url.netloc.decode()}
        return {"below": self.below, **local_identity(self.to)}

    def follow(
        self,
        body: Body,
        request: Request,
        first: Response,
        plan: Callable[[Request, ServedModel], Plan],
        respond: Callable[[Plan, Any], Response],
        method: ConfidenceMethod,
    ) -> Generator[Step, Any, Response]:
        """Goes on with a strategy whose first pass gave `first`: asks the second model, and joins the answers."""
        answers = {key: answer.model_copy(update={"x_model": first.model}) for key, answer in first.answers.items()}
        shares = {key: shares_of(question, answers[key]) for key, question in request.questions.items()}
        outside = {key for key, answer in answers.items() if getattr(answer, "x_out_of_scope", False)}
        unsure = {
            key: one for key, one in request.questions.items() if key in outside or shares[key].max() < self.below
        }
        if isinstance(self.to, RemoteScorer):
            first = _noting(first, {"below": self.below}, trained=False)  # Its address is not the caller's business.
        elif self.to.name == first.model:
            unsure = {}
        else:
            first = _noting(first, self.identity, trained=self.to.was_trained_on(request.state))
        if not unsure:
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
            first = _noting(first, (first.metadata.x_escalation or {}) | {"failed": True}, trained=False)
            return amended(first, answers, 0, [FAILED.format(len(unsure), error)])
        if isinstance(self.to, RemoteScorer):
            said = reply.response.get("metadata") or {}
            told = {"below": self.below, "remote": remote_identity(self.to, reply.response)}
            if isinstance(further := said.get("x_escalation"), dict) and further.get("failed"):
                told["failed"] = True
            first = _noting(first, told, trained=said.get("x_trained") is True)
        for key, question in unsure.items():
            if key in outside and reply.response["answers"][key].get("x_out_of_scope") is True:
                continue  # Neither model knows such a text.
            p = blend(shares[key], np.array(theirs[key]), out_of_scope=key in outside)
            joined = question.answer(p, confidence(p, question, method), answers[key].logprobs)
            answers[key] = joined.model_copy(update={"x_model": name, **answers[key].model_dump(include=SCOPE_FIELDS)})
        usage = reply.response.get("usage")
        tokens = usage.get("input_tokens") if isinstance(usage, dict) else None
        warnings = [f"{name}: {warning}" for warning in warnings_of(reply.response)]
        return amended(first, answers, max(tokens, 0) if isinstance(tokens, int) else 0, warnings)


def _noting(response: Response, escalation: dict[str, Any], *, trained: bool) -> Response:
    """The response, with what its metadata says of the second model."""
    told = {"x_escalation": escalation, "x_trained": response.metadata.x_trained or trained or None}
    return response.model_copy(update={"metadata": response.metadata.model_copy(update=told)})
