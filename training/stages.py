"""The stages of training. Each is measured on the held-out examples."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from schema_head.evaluation.calibration import Observation, calibrated_loss
from schema_head.training.examples import Example
from schema_head.training.features import PREFILL_EXAMPLES, SHARD_EXAMPLES, cached_features, equalise_channels
from schema_head.training.fitting import Watch, fit, mean_loss, plan_batches
from schema_head.training.learner import Learner
from schema_head.training.lora import rate_groups
from schema_head.training.recipe import LoraStage, Stage
from schema_head.training.validation import BEFORE, Results, observe


class Trainer:
    def __init__(
        self, learner: Learner, held: Sequence[Example], rng: random.Random, work: Path, results: Results
    ) -> None:
        self.learner, self._held, self._rng, self._work = learner, held, rng, work
        self._results, self.progress = results, results.progress

    def _observe(self, cached: Sequence[Tensor] | None = None, batch: int = PREFILL_EXAMPLES) -> list[Observation]:
        def features(part: slice) -> Tensor:
            return self.learner.extract(self._held[part]) if cached is None else torch.cat(list(cached[part]))

        return observe(self.learner.head, features, self._held, batch, self.progress)

    def measure(self, when: str) -> None:
        self._results.add(when, self._observe())

    def fit_frozen(self, stage: Stage, examples: Sequence[Example], *, new: bool) -> None:
        head, extract = self.learner.head, self.learner.extract
        held = cached_features(self._held, extract, self._work / "held", self.progress)
        if not new:
            self._results.add(BEFORE, self._observe(held))
        features = cached_features(examples, extract, self._work / "features", self.progress)
        if new:
            equalise_channels(head, torch.cat(features[:SHARD_EXAMPLES]))

        def loss_of(batch: list[int]) -> Tensor:
            return mean_loss(head, torch.cat([features[i] for i in batch]), [examples[i] for i in batch], stage.margin)

        groups = [(list(head.parameters()), stage.head_rate)]
        batches = plan_batches(len(examples), stage, self._rng)
        run = partial(fit, "Head", groups, batches, loss_of, self._work / "head.safetensors", self.progress)
        self._measured("after the frozen stage", stage, run, partial(self._observe, held))

    def fit_lora(self, stage: LoraStage, examples: Sequence[Example], steps: int) -> None:
        learner = self.learner

        def loss_of(batch: list[int]) -> Tensor:
            chosen = [examples[i] for i in batch]
            return mean_loss(learner.head, learner.extract(chosen), chosen, stage.margin)

        groups = [(list(learner.head.parameters()), stage.head_rate), *rate_groups(learner.backbone.module, stage)]
        batches = plan_batches(len(examples), stage, self._rng)[:steps]
        run = partial(fit, "Head and LoRA", groups, batches, loss_of, self._work / "lora.safetensors", self.progress)
        self._measured("after the lora stage", stage, run, partial(self._observe, batch=stage.batch_records))

    def _measured(
        self, when: str, stage: Stage, run: Callable[[Watch | None], int], look: Callable[[], list[Observation]]
    ) -> None:
        """Runs a stage, and scores no weights twice: it begins with those that were measured last."""
        by_step = {0: self._results.last} if self._results.last else {}

        def at(step: int) -> list[Observation]:
            if step not in by_step:
                by_step[step] = look()
            return by_step[step]

        kept = run(Watch(lambda step: calibrated_loss(at(step)), stage.patience) if stage.patience else None)
        self._results.add(when, at(kept))
