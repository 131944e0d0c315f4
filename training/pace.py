"""Times a few batches, estimates the run from them, and shrinks it to fit the minutes allowed."""

import dataclasses
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from evaluation.outputs import write_json
from model.runtime import now
from render.blocks import computed_tokens
from training.examples import Example, prompts_of
from training.fitting import CHECKS, mean_loss
from training.learner import Learner
from training.recipe import FixedLabels, Recipe

PROBE_BATCHES, PROBE_SECONDS = 6, 6.0
MARGIN = 0.85  # Of the time allowed. The rest absorbs the estimate's error.
FEWEST_HELD = 100


@dataclass(frozen=True)
class Schedule:
    frozen_records: int
    lora_steps: int
    held_records: int
    seconds: float = 0.0  # The estimate.
    share: float = 1.0  # Of the recipe's work.


@dataclass(frozen=True)
class Pace:
    """Seconds for an average record."""

    read: float
    head_step: float
    full_step: float


def measure(learner: Learner, examples: Sequence[Example], batch_records: int) -> Pace:
    device, probes = learner.backbone.device, []
    for start in range(0, len(examples), batch_records)[:PROBE_BATCHES]:
        batch, started = examples[start : start + batch_records], now(device)
        features = learner.extract(batch)
        was_read = now(device)
        cut = features.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(mean_loss(learner.head, cut, batch), cut)
        head_done = now(device)
        if features.requires_grad:
            torch.autograd.backward(features, gradient)
        probes.append(
            (computed_tokens(prompts_of(batch)), was_read - started, head_done - was_read, now(device) - started)
        )
        if sum(probe[-1] for probe in probes[1:]) > PROBE_SECONDS:
            break
    tokens, *seconds = map(sum, zip(*probes[1:] or probes, strict=True))  # The first batch also warms up.
    average = computed_tokens(prompts_of(examples)) / len(examples)
    return Pace(*(part * average / tokens for part in seconds))


def plan(recipe: Recipe, sizes: tuple[int, int, int], pace: Pace, spent: float) -> Schedule:
    """`sizes` count the records of the first stage, of the LoRA stage, and held out."""
    first, second, held = sizes
    lora, steps = recipe.lora, 0
    if lora:
        steps = lora.passes * math.ceil(second / lora.batch_records)

    def scaled(share: float) -> Schedule:
        scored = min(held, max(FEWEST_HELD, round(share * held)))
        kept_steps, seconds = int(share * steps), spent
        judging = scored * (pace.read + pace.head_step / 2)
        fitting = kept_steps * min(lora.batch_records, second) * pace.full_step if lora else 0.0
        if kept_steps and lora:
            seconds += fitting + judging * (min(CHECKS, kept_steps) if lora.patience else 1)
        if isinstance(recipe, FixedLabels):
            records = first  # Every row is embedded, and the LoRA stage runs again on all of them.
            seconds += (first + held) * pace.read + 2 * judging + fitting * (first + held) / first
        else:
            records = max(min(first, recipe.frozen.batch_records), round(share * first))
            seconds += (records + scored) * pace.read + records * recipe.frozen.passes * pace.head_step
        return Schedule(records, kept_steps, scored, seconds, share)

    allowed = math.inf if recipe.minutes is None else 60 * MARGIN * recipe.minutes
    shrinking = (scaled(0.97**n) for n in range(400))
    return next((schedule for schedule in shrinking if schedule.seconds <= allowed), scaled(0.0))


def remembered(path: Path, make: Callable[[], Schedule]) -> tuple[Schedule, bool]:
    """The schedule, and whether the run is resumed. It then keeps its first, whatever the speed is now."""
    if not (resumed := path.exists()):
        write_json(path, dataclasses.asdict(make()))
    return Schedule(**json.loads(path.read_bytes())), resumed


def describe(schedule: Schedule, minutes: float | None) -> str:
    text = f"Estimated time: {max(0.1, schedule.seconds / 60):.1f} minutes, or less if it stops early."
    if minutes is not None and schedule.seconds > 60 * minutes:
        return f"{text} That is the least that this data needs, and more than the {minutes:g} allowed."
    if schedule.share < 1:
        return f"{text} To fit {minutes:g} minutes, it does {schedule.share:.0%} of the recipe; --minutes allows more."
    return text
