"""Plan, run, respond."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from model.backbones.base import Pause, no_pause
from model.network import Logits
from render.blocks import Encoded, Prompt, computed_tokens, distinct_blocks, token_count
from render.errors import RequestError
from render.limits import Limits
from render.request import Request, parse_request
from scoring.answers import CONFIDENCE_NAMES, answer
from scoring.served import ServedModel
from scoring.settings import Settings

CPU_BATCH_TOKENS = 2048  # A CPU gains nothing from more, and short requests would wait for it.
ACCELERATOR_BATCH_TOKENS = 32768


@dataclass(frozen=True, eq=False)
class Plan:
    """A valid request, encoded for the model that answers it."""

    request: Request
    model: ServedModel
    encoded: Encoded
    tokens: int  # To be computed, before any padding.
    started: float


class HeadScorer:
    """Answers System One requests. Get one from `load_scorer`; it may be called from several threads.

    `score` and `score_many` are public. The constructor and the other members are internal.
    """

    def __init__(self, models: Sequence[ServedModel], settings: Settings) -> None:
        self.models = tuple(models)
        self.settings = settings
        self.on_cpu = models[0].network.backbone.device.type == "cpu"
        self.max_batch_tokens = settings.max_batch_tokens or (
            CPU_BATCH_TOKENS if self.on_cpu else ACCELERATOR_BATCH_TOKENS
        )

    def score(self, body: dict[str, Any]) -> dict[str, Any]:
        """Return the response to a request, or raise RequestError."""
        return self.score_many([body])[0]

    def score_many(self, bodies: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the responses in order, computed in batches. A bad request raises before any is computed."""
        plans = [self.plan(body) for body in bodies]
        responses: dict[Plan, dict[str, Any]] = {}
        for batch in self.batches(plans):
            logits = self.run(batch)
            responses |= {plan: self.respond(plan, logits) for plan in batch}
        return [responses[plan] for plan in plans]

    def plan(self, body: object, started: float | None = None, limits: Limits | None = None) -> Plan:
        started = time.perf_counter() if started is None else started
        request = parse_request(body)
        model = self._model_named(request.model)
        if limits:
            limits.check(request)
        encoded = model.encoder.encode(request, limits.work if limits else None)
        return Plan(request, model, encoded, computed_tokens(encoded.prompts), started)

    def _model_named(self, name: str | None) -> ServedModel:
        for model in self.models:
            if model.name == name:
                return model
        if name is None or name.startswith("jev-") or name == "decision-model" or self.settings.any_model_name:
            return self.models[0]
        served = ", ".join(model.name for model in self.models)
        raise RequestError("model_not_found", f"There is no model {name!r}. This server has: {served}.", "model", 404)

    def fits(self, plans: Sequence[Plan]) -> bool:
        """Whether the plans may be one batch. A single plan always may."""
        model = plans[0].model
        return len(plans) == 1 or (
            len(plans) <= self.settings.max_batch_requests
            and all(plan.model is model and not plan.encoded.image_tokens for plan in plans)
            and sum(plan.tokens for plan in plans) <= self.max_batch_tokens  # Quick, where the next can be slow.
            and model.network.cost(_prompts(plans)) <= self.max_batch_tokens
        )

    def batches(self, plans: Iterable[Plan]) -> list[list[Plan]]:
        """Plans of like length go together, which keeps padding low."""
        batches: list[list[Plan]] = []
        for plan in sorted(plans, key=lambda plan: (plan.model.name, plan.tokens)):
            if batches and self.fits([*batches[-1], plan]):
                batches[-1].append(plan)
            else:
                batches.append([plan])
        return batches

    def run(self, batch: Sequence[Plan], *, plain: bool = False, pause: Pause = no_pause) -> Logits:
        return batch[0].model.network.logits(_prompts(batch), plain=plain, pause=pause)

    def respond(self, plan: Plan, logits: Logits) -> dict[str, Any]:
        request, model, encoded = plan.request, plan.model, plan.encoded
        by_rotation = [[row for prompt in prompts for row in logits.by_prompt[prompt]] for prompts in encoded.rotations]
        answers = {}
        for (key, question), rows in zip(request.questions.items(), zip(*by_rotation, strict=True), strict=True):
            if not np.isfinite(rows).all():
                message = f"The model gave a logit that is not finite for the question {key!r}."
                raise RequestError("scoring_failed", message, f"questions.{key}", 500)
            temperature = model.temperatures.get(question.type, 1.0)
            answers[key] = answer(question, np.stack(rows), temperature, request.options, self.settings.confidence)

        usage: dict[str, Any] = {"input_tokens": encoded.input_tokens, "output_tokens": 0}
        if encoded.image_tokens:
            usage["input_tokens_details"] = {"image_tokens": encoded.image_tokens}
        metadata = {
            "confidence_method": CONFIDENCE_NAMES[self.settings.confidence],
            "temperature": request.options.effective_temperature,
            **({"temperature_by_type": dict(model.temperatures)} if model.temperatures else {}),
            "evaluations": len(answers) * len(by_rotation),
            "prefills": len(by_rotation),
            "service_max_concurrency": self.settings.max_batch_requests,
            "label_scheme": model.encoder.name,
            "cached_tokens": token_count(logits.cached.intersection(distinct_blocks(encoded.prompts))),
            "prefill_ms": logits.prefill_ms,
            "head_ms": logits.head_ms,
            "adapter_elapsed_ms": 1000 * (time.perf_counter() - plan.started),
            "x_fingerprint": model.fingerprint,
            "x_warnings": [*model.warnings, *encoded.warnings],
        }
        return {"model": model.name, "answers": answers, "usage": usage, "metadata": metadata}


def _prompts(plans: Sequence[Plan]) -> list[Prompt]:
    return [prompt for plan in plans for prompt in plan.encoded.prompts]
