"""The scorer as the batcher needs it: with an estimate of each request's time, learned from the batches that ran."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from schema_head.model.predictor import Logits
from schema_head.model.runtime import free_memory, trim_heap
from schema_head.render.blocks import Block, distinct_blocks, token_count
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.served import ServedModel
from schema_head.scoring.strategy import Plan
from schema_head.serving.metrics import Metrics

# Effort is in tokens of a short text. A token that attends to this many others costs about two.
ATTENDED_TOKENS = 4096
NODE_EFFORT, REQUEST_EFFORT = 0.05, 16
TRIAL_WORDS = 128
TRIM_AFTER_MS = 500  # Beside a batch this long, faulting the pages in again costs little.
HALF_LIFE_SECONDS = 10.0  # Of a model's own running time, after which a measurement counts half.


@dataclass(frozen=True, eq=False)
class Task:
    plan: Plan
    effort: float


def task_of(plan: Plan) -> Task:
    return Task(plan, _effort(plan, ()))


def _effort(plan: Plan, cached: Collection[Block]) -> float:
    prompts = plan.encoded.prompts
    blocks = [block for block in distinct_blocks(prompts) if not block.constant and block not in cached]
    tokens = sum(len(block.ids) * (1 + token_count([*block.parents, block]) / ATTENDED_TOKENS) for block in blocks)
    nodes = sum(1 + len(question.options) for prompt in prompts for question in prompt.questions)
    return tokens + NODE_EFFORT * nodes + REQUEST_EFFORT


class ModelRunner:
    def __init__(self, scorer: HeadScorer, metrics: Metrics) -> None:
        """Times a trial of each model, so that the first burst of requests is judged by something."""
        self._scorer, self._metrics = scorer, metrics
        self._measured: dict[ServedModel, tuple[float, float]] = {}  # Seconds, and the effort done in them.
        for model in scorer.models:
            plan = self._trial(model, min(TRIAL_WORDS, model.info.context_length // 16))
            self._learn([plan], model.predictor.logits([plan.encoded]))

    def _trial(self, model: ServedModel, words: int) -> Plan:
        body = {"model": model.name, "state": "the " * words, "questions": model.info.trial_questions}
        return self._scorer.plan(body)

    def _learn(self, plans: Sequence[Plan], logits: Logits) -> None:
        seconds, effort = self._measured.get(plans[0].model, (0.0, 0.0))
        taken = (logits.prefill_ms + logits.head_ms) / 1000
        kept = 0.5 ** (taken / HALF_LIFE_SECONDS)
        done = sum(_effort(plan, logits.cached) for plan in plans)
        self._measured[plans[0].model] = kept * seconds + taken, kept * effort + done

    def seconds(self, work: Task) -> float:
        seconds, effort = self._measured[work.plan.model]
        return work.effort * seconds / effort

    def fits(self, batch: Sequence[Task]) -> bool:
        return self._scorer.fits([task.plan for task in batch])

    def run(self, batch: Sequence[Task], pause: Callable[[], None]) -> Logits:
        plans = [task.plan for task in batch]
        logits = self._scorer.run(plans, pause=pause)
        # A mask multiplies by zero, so one request's overflow can spoil its batch-mates' numbers.
        if len(plans) > 1 and not all(np.isfinite(row).all() for rows in logits.by_request.values() for row in rows):
            raise FloatingPointError("A logit is not finite.")
        if logits.prefill_ms > TRIM_AFTER_MS:
            trim_heap()
        self._learn(plans, logits)
        self._metrics.batch(plans[0].model.name, len(plans))
        return logits

    def recover(self) -> bool:
        free_memory()
        try:
            for model in self._scorer.models:
                self._scorer.run([self._trial(model, 1)])
        except Exception:
            return False
        return True
