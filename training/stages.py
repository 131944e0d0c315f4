"""The two stages of a schema head's training. Each is measured on the held-out examples."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from schema_head.evaluation.calibration import Observation, calibrated_loss
from schema_head.training.course import Run
from schema_head.training.examples import Example, prompts_of
from schema_head.training.features import PREFILL_EXAMPLES, SHARD_EXAMPLES, cached_features, equalise_channels
from schema_head.training.fitting import Watch, fit, mean_loss, plan_batches, question_logits
from schema_head.training.learner import Learner
from schema_head.training.lora import rate_groups
from schema_head.training.recipe import LoraStage, Stage
from schema_head.training.validation import BEFORE


class Trainer:
    def __init__(self, learner: Learner, held: Sequence[Example], run: Run) -> None:
        self._learner, self._held, self._run = learner, held, run

    @torch.no_grad()
    def observe(self, cached: list[Tensor] | None = None, size: int = PREFILL_EXAMPLES) -> list[Observation]:
        """Scores the held-out examples in batches of `size`, from their `cached` features if there are any."""
        progress, observations = self._run.progress, []
        task = progress.add_task("Held-out records", total=len(self._held))
        for start in range(0, len(self._held), size):
            batch = self._held[part := slice(start, start + size)]
            features = self._learner.extract(batch) if cached is None else torch.cat(cached[part])
            rows = question_logits(self._learner.head, features, batch)
            kinds = [question.type for prompt in prompts_of(batch) for question in prompt.questions]
            targets = [np.array(target) for example in batch for target in example.targets]
            for kind, row, target in zip(kinds, rows, targets, strict=True):
                observations.append(Observation(kind, row.cpu().double().numpy()[None], int(target.argmax()), target))
            progress.advance(task, len(batch))
        progress.remove_task(task)
        return observations

    def fit_frozen(self, stage: Stage, examples: Sequence[Example], *, new: bool) -> None:
        head, extract, run = self._learner.head, self._learner.extract, self._run
        held = cached_features(self._held, extract, run.work / "held", run.progress)
        if not new:
            run.results.add(BEFORE, self.observe(held))
        features = cached_features(examples, extract, run.work / "features", run.progress)
        if new:
            equalise_channels(head, torch.cat(features[:SHARD_EXAMPLES]))

        def loss_of(batch: list[int]) -> Tensor:
            return mean_loss(head, torch.cat([features[i] for i in batch]), [examples[i] for i in batch], stage.margin)

        groups = [(list(head.parameters()), stage.head_rate)]
        batches = plan_batches(len(examples), stage, run.rng)
        train = partial(fit, "Head", groups, batches, loss_of, run.work / "head.safetensors", run.progress)
        self._measured("after the frozen stage", stage, train, partial(self.observe, held))

    def fit_lora(self, stage: LoraStage, examples: Sequence[Example], steps: int) -> None:
        learner, run = self._learner, self._run

        def loss_of(batch: list[int]) -> Tensor:
            chosen = [examples[i] for i in batch]
            return mean_loss(learner.head, learner.extract(chosen), chosen, stage.margin)

        groups = [(list(learner.head.parameters()), stage.head_rate), *rate_groups(learner.backbone.module, stage)]
        batches = plan_batches(len(examples), stage, run.rng)[:steps]
        train = partial(fit, "Head and LoRA", groups, batches, loss_of, run.work / "lora.safetensors", run.progress)
        self._measured("after the lora stage", stage, train, partial(self.observe, size=stage.batch_records))

    def _measured(
        self, when: str, stage: Stage, train: Callable[[Watch | None], int], look: Callable[[], list[Observation]]
    ) -> None:
        """Runs a stage and records its result. Scores are kept by step, so that no weights are scored twice."""
        by_step = {0: self._run.results.last} if self._run.results.last else {}

        def at(step: int) -> list[Observation]:
            if step not in by_step:
                by_step[step] = look()
            return by_step[step]

        kept = train(Watch(lambda step: calibrated_loss(at(step)), stage.patience) if stage.patience else None)
        self._run.results.add(when, at(kept))
