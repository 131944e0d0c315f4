"""Plan, run, respond."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from schema_head.model.predictor import Logits, Pause, no_pause
from schema_head.model.remote.faults import Fault
from schema_head.protocol import (
    FORMAT_LIMITS,
    Limits,
    Metadata,
    Request,
    RequestError,
    Response,
    Usage,
    parse_request,
)
from schema_head.protocol.doubts import doubts
from schema_head.render import schema_v1
from schema_head.render.blocks import computed_tokens
from schema_head.scoring.answers import CONFIDENCE_NAMES, answer, scoped
from schema_head.scoring.escalation import Escalation
from schema_head.scoring.explaining import Explainer
from schema_head.scoring.outcomes import Body, Outcome, Reply, in_order
from schema_head.scoring.routing import check_readable, routed
from schema_head.scoring.served import ServedModel
from schema_head.scoring.settings import Settings
from schema_head.scoring.strategy import Plan, Result, Strategy, advance, effort

CPU_BATCH_TOKENS = 2048  # A CPU gains nothing from more, and short requests would wait for it.
GPU_BATCH_TOKENS = 32768


class HeadScorer:
    """Answers System One requests. Get one from `load_scorer`; it may be called from several threads.

    `score` and `score_many` are public. The constructor and the other members are internal.
    """

    def __init__(self, models: Sequence[ServedModel], settings: Settings, escalation: Escalation | None = None) -> None:
        self.models, self.escalation = tuple(models), escalation
        second = [escalation.to] if escalation else []
        self.loaded = tuple(dict.fromkeys([*models, *second]))  # A request may name only those in `models`.
        self.settings = settings
        self.on_cpu = any(model.info.device.startswith("cpu") for model in self.loaded)
        self.max_batch_tokens = settings.max_batch_tokens or (CPU_BATCH_TOKENS if self.on_cpu else GPU_BATCH_TOKENS)

    def score(self, body: dict[str, Any]) -> dict[str, Any]:
        """Return the response to a request, or raise RequestError."""
        return self.score_many([body])[0]

    def score_many(self, bodies: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the responses in order, computed in batches. A bad request raises before any is computed."""
        return [reply.response for reply in in_order(self.outcomes(bodies))]

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        """Yields each body's index and outcome as it becomes known. All are planned first, so bad ones come first."""
        waiting: dict[Plan, tuple[int, Strategy, float]] = {}

        def step(index: int, strategy: Strategy, ms: float, last: Result | None) -> Iterator[tuple[int, Outcome]]:
            try:
                result = advance(strategy, last)
            except RequestError as error:
                yield index, error
            else:
                ms += last.prefill_ms + last.head_ms if isinstance(last, Logits) else 0
                if isinstance(result, Response):
                    yield index, Reply(result.wire(), ms)
                else:
                    waiting[result] = index, strategy, ms

        for index, body in enumerate(bodies):
            yield from step(index, self.strategy(body), 0, None)
        while waiting:
            with closing(self._results(list(waiting))) as results:
                for done, result in results:
                    yield from step(*waiting.pop(done), result)

    def _results(self, plans: Sequence[Plan]) -> Generator[tuple[Plan, Result], None, None]:
        """Runs the plans. Those for other servers are begun first, so that they run beside the ones here."""
        away = {plan: plan.model.remote.begin(plan.to_run) for plan in plans if plan.model.remote}
        try:
            yield from self._local_results(plan for plan in plans if plan not in away)
            yield from ((plan, _awaited(plan, future)) for plan, future in away.items())
        finally:
            for future in reversed(away.values()):
                future.cancel()

    def _local_results(self, plans: Iterable[Plan]) -> Iterator[tuple[Plan, Result]]:
        for batch in self.batches(plans):
            try:
                result: Result = self.run(batch)
            except Exception as error:
                if not all(plan.spare for plan in batch):
                    raise
                result = RequestError("scoring_failed", f"It failed with {type(error).__name__}: {error}", status=500)
            yield from ((plan, result) for plan in batch)

    def strategy(self, body: Any, started: float | None = None, limits: Limits = FORMAT_LIMITS) -> Strategy:
        """The steps that answer a request, in the library, the server and eval-head."""
        if isinstance(body, dict) and body.get("questions") is None and isinstance(body.get("model"), str | None):
            own = self.model_named(body.get("model")).info.questions
            body = body | {"questions": own} if own else body
        plan = self.plan(body, started, limits)
        explainer = Explainer(plan, limits.work) if plan.request.options.evidence else None
        last = self.respond(plan, logits := (yield plan))
        gazes = logits.about(plan.encoded).gazes
        if self.escalation:
            again, method = partial(self.plan_on, started=plan.started, limits=limits), self.settings.confidence
            last = yield from self.escalation.follow(plan.request, last, again, self.respond, method)
        if explainer:
            last = yield from explainer.follow(last, gazes)
        metadata = last.metadata.model_copy(update={"adapter_elapsed_ms": 1000 * (time.perf_counter() - plan.started)})
        return last.model_copy(update={"metadata": metadata})

    def plan(self, body: Any, started: float | None = None, limits: Limits = FORMAT_LIMITS) -> Plan:
        started = time.perf_counter() if started is None else started
        request = parse_request(body, limits)
        first = self.model_named(request.model)
        others = () if request.model == first.name else self.loaded
        plan = routed(partial(self.plan_on, request, started=started, limits=limits), first, others)
        reads_ids = bool(plan.model.info.questions) or plan.model.info.label_scheme == schema_v1.NAME
        return replace(plan, doubts=tuple(doubts(body, request, reads_ids=reads_ids)))

    def plan_on(self, request: Request, model: ServedModel, started: float, limits: Limits = FORMAT_LIMITS) -> Plan:
        check_readable(request, model)
        encoded = model.predictor.encode(request, limits.work)
        return Plan(request, model, encoded, computed_tokens(encoded.prompts), effort(encoded), started)

    def model_named(self, name: str | None) -> ServedModel:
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
            and model.predictor.cost([one for plan in plans for one in plan.to_run]) <= self.max_batch_tokens
        )

    def batches(self, plans: Iterable[Plan]) -> list[list[Plan]]:
        """Groups plans of like length into batches, which keeps padding low."""
        batches: list[list[Plan]] = []
        for plan in sorted(plans, key=lambda plan: (plan.model.name, plan.tokens)):
            if batches and self.fits([*batches[-1], plan]):
                batches[-1].append(plan)
            else:
                batches.append([plan])
        return batches

    def run(self, batch: Sequence[Plan], *, pause: Pause = no_pause) -> Logits:
        encoded = [one for plan in batch for one in plan.to_run]
        return batch[0].model.predictor.logits(encoded, pause=pause)

    def respond(self, plan: Plan, logits: Logits) -> Response:
        request, info, encoded = plan.request, plan.model.info, plan.encoded
        answers, remarks = {}, logits.about(encoded)
        asked = zip(request.questions.items(), logits.by_request[encoded], strict=True)
        for place, ((key, question), rows) in enumerate(asked):
            if not np.isfinite(rows).all():
                message = f"The model gave a logit that is not finite for the question {key!r}."
                raise RequestError("scoring_failed", message, f"questions.{key}", 500)
            temperature = info.temperatures.get(question.type, 1.0)
            answers[key] = answer(question, rows, temperature, request.options, self.settings.confidence)
            if (score := remarks.scope_scores.get(place)) is not None:
                answers[key] = scoped(answers[key], score)
            if plan.routed_from:
                answers[key] = answers[key].model_copy(update={"x_model": plan.model.name})

        images: Any = {"image_tokens": encoded.image_tokens} if encoded.image_tokens else None
        told = remarks.told
        usage = Usage(input_tokens=logits.input_tokens(encoded), output_tokens=0, input_tokens_details=images)
        metadata = Metadata(
            confidence_method=CONFIDENCE_NAMES[self.settings.confidence],
            temperature=request.options.effective_temperature,
            temperature_by_type=dict(info.temperatures) or None,
            evaluations=len(answers) * request.options.permutations,
            prefills=request.options.permutations,
            service_max_concurrency=self.settings.max_batch_requests,
            label_scheme=info.label_scheme,
            cached_tokens=0,
            prefill_ms=logits.prefill_ms,
            head_ms=logits.head_ms,
            adapter_elapsed_ms=1000 * (time.perf_counter() - plan.started),
            x_fingerprint=told.fingerprint if told else info.fingerprint,
            x_dtype=info.dtype,
            x_trained=(told.trained if told else plan.model.was_trained_on(request.state)) or None,
            x_escalation={"failed": True} if told and told.unescalated else None,
            x_routed_from=plan.routed_from,
            x_warnings=[*info.warnings, *encoded.warnings, *remarks.warnings, *plan.doubts],
            batch_requests=len(logits.by_request),
        )
        return Response(model=plan.model.name, answers=answers, usage=usage, metadata=metadata)


def _awaited(plan: Plan, future: Future[Logits]) -> Result:
    """Waits for another server. Its own fault stops all the work, unless it was asked only as a second model."""
    try:
        return future.result()
    except RequestError as error:
        return error
    except Fault as error:
        if not plan.escalates:
            raise
        return error.public
