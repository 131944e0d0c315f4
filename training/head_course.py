"""Trains a schema head: first on frozen features, and then together with a LoRA adapter."""

import math

from schema_head.data.records import Record
from schema_head.render.paired import PairedEncoder
from schema_head.training import pace
from schema_head.training.course import Run, Trained
from schema_head.training.examples import make_example
from schema_head.training.fitting import CHECKS
from schema_head.training.language import check_vocabulary
from schema_head.training.learner import make_learner
from schema_head.training.recipe import Continued, NewHead
from schema_head.training.stages import Trainer
from schema_head.training.validation import BEFORE

FEWEST_HELD = 100


def learn_head(recipe: NewHead | Continued, run: Run) -> Trained:
    course, learner = HeadCourse(recipe, run.pool, run.out), make_learner(recipe, run.device)
    if isinstance(learner.encoder, PairedEncoder):
        check_vocabulary(run.pool, learner.encoder.texts)
    first, second, out = (
        [make_example(record, learner.encoder, shuffle) for record in records]
        for records, shuffle in ((course.first, run.rng), (course.second, run.rng), (course.out, None))
    )

    def make_plan() -> pace.Schedule:
        return course.plan(pace.measure(learner, second or first, recipe), run.seconds)

    plan = pace.remembered(run.work, make_plan, recipe.minutes, run.progress)
    trainer, trained = Trainer(learner, out[: plan.held_records], run), course.first[: plan.frozen_records]
    if recipe.frozen:
        trainer.fit_frozen(recipe.frozen, first[: len(trained)], new=isinstance(recipe, NewHead))
    else:
        run.results.add(BEFORE, trainer.observe())
    if recipe.lora and plan.lora_steps:
        trained += (drawn := course.second[: plan.lora_steps * recipe.lora.batch_records])
        trainer.fit_lora(recipe.lora, second[: len(drawn)], plan.lora_steps)
    records = list({id(one): one for one in trained}.values())
    return Trained(learner.save, records, course.out[: plan.held_records], earlier_states=learner.trained_states)


class HeadCourse:
    """The records that each stage may take, and how many of them fit into the recipe's minutes."""

    def __init__(self, recipe: NewHead | Continued, pool: list[Record], out: list[Record]) -> None:
        self._recipe, self.out = recipe, out[: recipe.holdout.records]
        self.first = pool[: recipe.frozen.records] if recipe.frozen else []
        # The second stage begins with the records that the first has not used.
        self.second = (pool[len(self.first) :] + self.first)[: recipe.lora.records] if recipe.lora else []

    def plan(self, speed: pace.Pace, spent: float) -> pace.Schedule:
        """The largest share of the recipe's work that fits, with `spent` seconds gone."""
        shrinking = (self._scaled(0.97**n, speed, spent) for n in range(400))
        fitting = (one for one in shrinking if one.seconds <= pace.allowed_seconds(self._recipe.minutes))
        return next(fitting, self._scaled(0.0, speed, spent))

    def _scaled(self, share: float, speed: pace.Pace, spent: float) -> pace.Schedule:
        first, second, held = len(self.first), len(self.second), len(self.out)
        records, steps, scored = 0, 0, min(held, max(FEWEST_HELD, round(share * held)))
        seconds = spent + scored * speed.read
        if frozen := self._recipe.frozen:
            records = max(min(first, frozen.batch_records), round(share * first))
            seconds += records * (speed.read + frozen.passes * speed.head_step)
        if lora := self._recipe.lora:
            whole = lora.passes * math.ceil(second / lora.batch_records)
            steps = max(int(share * whole), 0 if first else 1)  # Something is trained.
            checks = min(steps, CHECKS if lora.patience else 1)
            seconds += steps * min(lora.batch_records, second) * speed.full_step + checks * scored * speed.judge
        return pace.Schedule(records, steps, scored, seconds, share)
