"""The stages of training. Each is measured on the held-out examples."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from rich.progress import Progress
from torch import Tensor

from schema_head.evaluation.calibration import Observation, calibrated_loss
from schema_head.training.examples import Example
from schema_head.training.features import PREFILL_EXAMPLES, SHARD_EXAMPLES, cached_features, equalise_channels
from schema_head.training.fitting import Watch, fit, mean_loss, plan_batches
from schema_head.training.learner import Learner
from schema_head.training.lora import rate_groups
from schema_head.training.recipe import LoraStage, Stage
from schema_head.training.validation import observe, summarise

BEFORE = "before training"


class Trainer:
    def __init__(
        self, learner: Learner, held: Sequence[Example], rng: random.Random, work: Path, progress: Progress
    ) -> None:
        self.results: dict[str, list[Observation]] = {}  # By when they were measured.
        self.learner, self._held, self._rng, self._work, self.progress = learner, held, rng, work, progress

    def _observe(self, cached: Sequence[Tensor] | None = None, batch: int = PREFILL_EXAMPLES) -> list[Observation]:
        def features(part: slice) -> Tensor:
            return self.learner.extract(self._held[part]) if cached is None else torch.cat(list(cached[part]))

        return observe(self.learner.head, features, self._held, batch, self.progress)

    def _note(self, when: str, observations: list[Observation]) -> None:
        self.results[when] = observations
        self.progress.console.print(f"Held-out accuracy {when}: {summarise(observations)}")

    def measure(self, when: str, batch: int = PREFILL_EXAMPLES) -> None:
        self._note(when, self._observe(batch=batch))

    def fit_frozen(self, stage: Stage, examples: Sequence[Example], *, new: bool) -> None:
        head, extract = self.learner.head, self.learner.extract
        held = cached_features(self._held, extract, self._work / "held", self.progress)
        if not new:
            self._note(BEFORE, self._observe(held))
        features = cached_features(examples, extract, self._work / "features", self.progress)
        if new:
            equalise_channels(head, torch.cat(features[:SHARD_EXAMPLES]))

        def loss_of(batch: list[int]) -> Tensor:
            return mean_loss(head, torch.cat([features[i] for i in batch]), [examples[i] for i in batch], stage.margin)

        groups = [(list(head.parameters()), stage.head_rate)]
        batches = plan_batches(len(examples), stage, self._rng)
        run = partial(fit, "Head", groups, batches, loss_of, self._work / "head.safetensors", self.progress)
        self._measured("after the frozen stage", stage, run, partial(self._observe, held))

    def fit_lora(self, stage: LoraStage, examples: Sequence[Example], steps: int) -> int:
        """Returns the step whose weights are kept."""
        run = self.lora("Head and LoRA", stage, examples, steps, "lora")
        return self._measured("after the lora stage", stage, run, partial(self._observe, batch=stage.batch_records))

    def _measured(
        self, when: str, stage: Stage, run: Callable[[Watch | None], int], look: Callable[[], list[Observation]]
    ) -> int:
        """Runs a stage, and scores no weights twice: it begins with those that were measured last."""
        by_step = dict(enumerate(list(self.results.values())[-1:]))

        def at(step: int) -> list[Observation]:
            if step not in by_step:
                by_step[step] = look()
            return by_step[step]

        kept = run(Watch(lambda step: calibrated_loss(at(step)), stage.patience) if stage.patience else None)
        self._note(when, at(kept))
        return kept

    def lora(self, title: str, stage: LoraStage, examples: Sequence[Example], steps: int, name: str) -> partial[int]:
        """The stage, ready to run with the last arguments of `fit`."""
        learner = self.learner

        def loss_of(batch: list[int]) -> Tensor:
            chosen = [examples[i] for i in batch]
            return mean_loss(learner.head, learner.extract(chosen), chosen, stage.margin)

        groups = [(list(learner.head.parameters()), stage.head_rate), *rate_groups(learner.backbone.module, stage)]
        batches = plan_batches(len(examples), stage, self._rng)[:steps]
        return partial(fit, title, groups, batches, loss_of, self._work / f"{name}.safetensors", self.progress)
