"""Plan, run, respond."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from schema_head.model.predictor import Logits, Pause, no_pause
from schema_head.protocol import FORMAT_LIMITS, Limits, Metadata, RequestError, Response, Usage, parse_request
from schema_head.render.blocks import computed_tokens, distinct_blocks, token_count
from schema_head.scoring.answers import CONFIDENCE_NAMES, answer
from schema_head.scoring.outcomes import Body, Outcome, Reply
from schema_head.scoring.served import ServedModel
from schema_head.scoring.settings import Settings
from schema_head.scoring.strategy import Plan, Strategy, advance, effort

CPU_BATCH_TOKENS = 2048  # A CPU gains nothing from more, and short requests would wait for it.
GPU_BATCH_TOKENS = 32768


class HeadScorer:
    """Answers System One requests. Get one from `load_scorer`; it may be called from several threads.

    `score` and `score_many` are public. The constructor and the other members are internal.
    """

    def __init__(self, models: Sequence[ServedModel], settings: Settings) -> None:
        self.models = tuple(models)
        self.settings = settings
        self.on_cpu = models[0].info.device.startswith("cpu")
        self.max_batch_tokens = settings.max_batch_tokens or (CPU_BATCH_TOKENS if self.on_cpu else GPU_BATCH_TOKENS)

    def score(self, body: dict[str, Any]) -> dict[str, Any]:
        """Return the response to a request, or raise RequestError."""
        return self.score_many([body])[0]

    def score_many(self, bodies: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the responses in order, computed in batches. A bad request raises before any is computed."""
        responses = {}
        for index, outcome in self.outcomes(bodies):
            if isinstance(outcome, RequestError):
                raise outcome
            responses[index] = outcome.response
        return [responses[index] for index in range(len(responses))]

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        """Each with its body's index, as they become known. All are planned before any runs, so bad ones come first."""
        waiting: dict[Plan, tuple[int, Strategy, float]] = {}

        def step(index: int, strategy: Strategy, ms: float, logits: Logits | None) -> Iterator[tuple[int, Outcome]]:
            try:
                result = advance(strategy, logits)
            except RequestError as error:
                yield index, error
            else:
                ms += logits.prefill_ms + logits.head_ms if logits else 0
                if isinstance(result, Plan):
                    waiting[result] = index, strategy, ms
                else:
                    yield index, Reply(result.wire(), ms)

        for index, body in enumerate(bodies):
            yield from step(index, self.strategy(body), 0, None)
        while waiting:
            for batch in self.batches(waiting):
                logits = self.run(batch)
                for plan in batch:
                    yield from step(*waiting.pop(plan), logits)

    def strategy(self, body: object, started: float | None = None, limits: Limits = FORMAT_LIMITS) -> Strategy:
        """How every request is answered, in the library, the server and eval-head."""
        plan = self.plan(body, started, limits)
        return self.respond(plan, (yield plan))

    def plan(self, body: object, started: float | None = None, limits: Limits = FORMAT_LIMITS) -> Plan:
        started = time.perf_counter() if started is None else started
        request = parse_request(body, limits)
        model = self._model_named(request.model)
        encoded = model.predictor.encode(request, limits.work)
        return Plan(request, model, encoded, computed_tokens(encoded.prompts), effort(encoded), started)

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
            and model.predictor.cost([plan.encoded for plan in plans]) <= self.max_batch_tokens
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
        return batch[0].model.predictor.logits([plan.encoded for plan in batch], plain=plain, pause=pause)

    def respond(self, plan: Plan, logits: Logits) -> Response:
        request, info, encoded = plan.request, plan.model.info, plan.encoded
        answers = {}
        for (key, question), rows in zip(request.questions.items(), logits.by_request[encoded], strict=True):
            if not np.isfinite(rows).all():
                message = f"The model gave a logit that is not finite for the question {key!r}."
                raise RequestError("scoring_failed", message, f"questions.{key}", 500)
            temperature = info.temperatures.get(question.type, 1.0)
            answers[key] = answer(question, rows, temperature, request.options, self.settings.confidence)

        images: Any = {"image_tokens": encoded.image_tokens} if encoded.image_tokens else None
        usage = Usage(input_tokens=encoded.input_tokens, output_tokens=0, input_tokens_details=images)
        metadata = Metadata(
            confidence_method=CONFIDENCE_NAMES[self.settings.confidence],
            temperature=request.options.effective_temperature,
            temperature_by_type=dict(info.temperatures) or None,
            evaluations=len(answers) * len(encoded.rotations),
            prefills=len(encoded.rotations),
            service_max_concurrency=self.settings.max_batch_requests,
            label_scheme=info.label_scheme,
            cached_tokens=token_count(logits.cached.intersection(distinct_blocks(encoded.prompts))),
            prefill_ms=logits.prefill_ms,
            head_ms=logits.head_ms,
            adapter_elapsed_ms=1000 * (time.perf_counter() - plan.started),
            x_fingerprint=info.fingerprint,
            x_warnings=[*info.warnings, *encoded.warnings],
            batch_requests=len(logits.by_request),
        )
        return Response(model=plan.model.name, answers=answers, usage=usage, metadata=metadata)
