"""Times a few batches, estimates the run from them, and shrinks it to fit the minutes allowed."""

import dataclasses
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from rich.progress import Progress

from schema_head.data.outputs import write_json
from schema_head.model.runtime import now
from schema_head.render.blocks import computed_tokens
from schema_head.training.examples import Example, prompts_of
from schema_head.training.features import PREFILL_EXAMPLES
from schema_head.training.fitting import mean_loss
from schema_head.training.learner import Learner
from schema_head.training.recipe import Recipe
from schema_head.training.workspace import SCHEDULE_FILE

PROBE_BATCHES, PROBE_SECONDS = 6, 6.0
MARGIN = 0.85  # Of the time allowed. The rest absorbs the estimate's error.


@dataclass(frozen=True)
class Schedule:
    frozen_records: int
    lora_steps: int
    held_records: int = 0
    seconds: float = 0.0  # The estimate.
    share: float = 1.0  # Of the recipe's work.


@dataclass(frozen=True)
class Pace:
    """The seconds that an average record takes: to be read, to train the head, and to train head and adapter."""

    read: float
    head_step: float
    full_step: float

    @property
    def judge(self) -> float:
        return self.read + self.head_step / 2


def measure(learner: Learner, examples: Sequence[Example], recipe: Recipe) -> Pace:
    device, probes = learner.backbone.device, []
    size = recipe.lora.batch_records if recipe.lora else PREFILL_EXAMPLES
    for start in range(0, len(examples), size)[:PROBE_BATCHES]:
        batch, started = examples[start : start + size], now(device)
        features = learner.extract(batch)
        was_read = now(device)
        cut = features.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(mean_loss(learner.head, cut, batch), cut)
        head_done = now(device)
        if features.requires_grad:
            torch.autograd.backward(features, gradient)
        times = was_read - started, head_done - was_read, now(device) - started
        probes.append((computed_tokens(prompts_of(batch)), *times))
        if sum(probe[-1] for probe in probes[1:]) > PROBE_SECONDS:
            break
    tokens, *seconds = map(sum, zip(*probes[1:] or probes, strict=True))  # The first batch also warms up.
    average = computed_tokens(prompts_of(examples)) / len(examples)
    return Pace(*(part * average / tokens for part in seconds))


def plan_steps(steps: int, step_seconds: float, other_seconds: float, minutes: float | None) -> Schedule:
    """The schedule of a run in which only the number of steps can shrink."""
    kept = int(min(steps, max(0, (allowed_seconds(minutes) - other_seconds) / step_seconds)))
    return Schedule(0, kept, seconds=other_seconds + kept * step_seconds, share=kept / steps)


def allowed_seconds(minutes: float | None) -> float:
    return math.inf if minutes is None else 60 * MARGIN * minutes


def remembered(work: Path, make: Callable[[], Schedule], minutes: float | None, progress: Progress) -> Schedule:
    """Makes the schedule and saves it in `work`. A resumed run keeps its first one, whatever the speed is now."""
    path = work / SCHEDULE_FILE
    if not (resumed := path.exists()):
        write_json(path, dataclasses.asdict(make()))
    schedule = Schedule(**json.loads(path.read_bytes()))
    progress.console.print(f"Resuming from {work}." if resumed else describe(schedule, minutes))
    return schedule


def describe(schedule: Schedule, minutes: float | None) -> str:
    text = f"Estimated time: {max(0.1, schedule.seconds / 60):.1f} minutes, or less if it stops early."
    if minutes is not None and schedule.seconds > 60 * minutes:
        return f"{text} That is the least that this data needs, and more than the {minutes:g} allowed."
    if schedule.share < 1:
        return f"{text} To fit {minutes:g} minutes, it does {schedule.share:.0%} of the recipe; --minutes allows more."
    return text
