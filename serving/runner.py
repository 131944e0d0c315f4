"""Runs batches for the batcher, and estimates each plan's time from the batches that ran before."""

import time
from collections.abc import Sequence

import numpy as np

from schema_head.model.predictor import Logits, Pause
from schema_head.protocol import parse_request
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.served import ServedModel
from schema_head.scoring.strategy import Plan
from schema_head.serving.metrics import Metrics

TRIAL_WORDS = 128
TRIM_AFTER_MS = 500  # Beside a batch this long, faulting the pages in again costs little.
HALF_LIFE_SECONDS = 10.0  # Of a model's own running time, after which a measurement counts half.


class ModelRunner:
    def __init__(self, scorer: HeadScorer, metrics: Metrics) -> None:
        """Times a trial of each model here, so that the first burst of requests is judged by something."""
        self._scorer, self._metrics, self.fits = scorer, metrics, scorer.fits
        self._measured: dict[ServedModel, tuple[float, float]] = {}  # Seconds, and the effort done in them.
        self._models = [model for model in scorer.loaded if not model.remote]
        for model in self._models:
            plan = self._trial(model, min(TRIAL_WORDS, model.info.context_length // 16))
            self._learn([plan], model.predictor.logits([plan.encoded]))

    def _trial(self, model: ServedModel, words: int) -> Plan:
        request = parse_request({"state": "the " * words, "questions": model.info.trial_questions})
        return self._scorer.plan_on(request, model, time.perf_counter())

    def _learn(self, plans: Sequence[Plan], logits: Logits) -> None:
        seconds, before = self._measured.get(plans[0].model, (0.0, 0.0))
        taken = (logits.prefill_ms + logits.head_ms) / 1000
        kept = 0.5 ** (taken / HALF_LIFE_SECONDS)
        done = sum(plan.effort for plan in plans)
        self._measured[plans[0].model] = kept * seconds + taken, kept * before + done

    def seconds(self, plan: Plan) -> float:
        seconds, done = self._measured[plan.model]
        return plan.effort * seconds / done

    def run(self, plans: Sequence[Plan], pause: Pause) -> Logits:
        """Runs one batch. `pause` is called wherever it can be abandoned, or another batch can run."""
        logits = self._scorer.run(plans, pause=pause)
        # A mask multiplies by zero, so one request's overflow can spoil its batch-mates' numbers.
        if len(plans) > 1 and not all(np.isfinite(row).all() for rows in logits.by_request.values() for row in rows):
            raise FloatingPointError("A logit is not finite.")
        if logits.prefill_ms > TRIM_AFTER_MS:
            from schema_head.model.runtime import trim_heap  # Late, as a server in front of an engine needs no torch.

            trim_heap()
        self._learn(plans, logits)
        self._metrics.batch(plans[0].model.name, len(plans))
        return logits

    def recover(self) -> bool:
        """Frees what a failed batch held, and says whether the models still answer."""
        from schema_head.model.runtime import free_memory

        try:
            free_memory()
            for model in self._models:
                self._scorer.run([self._trial(model, 1)])
        except Exception:
            return False
        return True
