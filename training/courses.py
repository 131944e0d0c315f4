"""What each kind of recipe does: the records that its stages take, what they cost, and their order."""

import copy
from collections.abc import Sequence

from schema_head.data.records import Record
from schema_head.model.label_head import LabelHead
from schema_head.training import linear
from schema_head.training.examples import Example
from schema_head.training.pace import Pace, Schedule
from schema_head.training.recipe import Continued, FixedLabels, NewHead, Recipe
from schema_head.training.stages import BEFORE, Trainer

Examples = Sequence[Example]


class HeadCourse:
    """The head on frozen features, and then the head with LoRA."""

    note = ""  # What the user should know of the result.

    def __init__(self, recipe: NewHead | Continued, pool: list[Record], out: list[Record]) -> None:
        self._recipe, self.out = recipe, out[: recipe.holdout.records]
        self.first = pool[: recipe.frozen.records] if recipe.frozen else []
        # The second stage begins with the records that the first has not used.
        self.second = (pool[len(self.first) :] + self.first)[: recipe.lora.records] if recipe.lora else []
        self.lora_records = len(self.second)

    def cost(self, pace: Pace, share: float, scored: int, fitting: float) -> tuple[int, float]:
        """The first stage's records, and the seconds beside those of the LoRA stage, which takes `fitting`."""
        if not (stage := self._recipe.frozen):
            return 0, scored * pace.read
        records = max(min(len(self.first), stage.batch_records), round(share * len(self.first)))
        return records, (records + scored) * pace.read + records * stage.passes * pace.head_step

    def run(self, trainer: Trainer, first: Examples, second: Examples, out: Examples, plan: Schedule) -> list[Record]:
        """Returns the records that were trained on."""
        frozen, lora, trained = self._recipe.frozen, self._recipe.lora, self.first[: plan.frozen_records]
        if frozen:
            trainer.fit_frozen(frozen, first[: len(trained)], new=isinstance(self._recipe, NewHead))
        else:
            trainer.measure(BEFORE)
        if lora and plan.lora_steps:
            trained += (drawn := self.second[: plan.lora_steps * lora.batch_records])
            trainer.fit_lora(lora, second[: len(drawn)], plan.lora_steps)
        return list({id(record): record for record in trained}.values())


class LabelCourse:
    """Trains and measures without the held-out records, and then repeats what helped on all records."""

    note = "The model was then trained again on all rows, the held-out ones too."

    def __init__(self, recipe: FixedLabels, pool: list[Record], out: list[Record]) -> None:
        self._recipe, self.first, self.second, self.out = recipe, pool, list[Record](), out
        self.lora_records = len(pool[: recipe.lora.records if recipe.lora else 0])

    def cost(self, pace: Pace, share: float, scored: int, fitting: float) -> tuple[int, float]:
        kept, everything = len(self.first), len(self.first) + min(len(self.out), self._recipe.holdout.records)
        return kept, everything * pace.read + 2 * scored * pace.judge + fitting * everything / kept

    def run(self, trainer: Trainer, first: Examples, second: Examples, out: Examples, plan: Schedule) -> list[Record]:
        learner, stage, c, everything = trainer.learner, self._recipe.lora, self._recipe.linear.c, [*first, *out]
        head, batch, steps = learner.head, stage.batch_records if stage else linear.PREFILL_TEXTS, plan.lora_steps
        assert isinstance(head, LabelHead)
        texts, groups = linear.label_texts(everything)
        vectors = linear.embeddings([*map(linear.windows_of, everything), *texts], learner.extract, trainer.progress)
        states, names = vectors.split([len(everything), len(texts)])
        parameters = [*head.parameters(), *learner.adapter_parameters]
        untrained = copy.deepcopy(parameters)

        linear.start_from_names(head, names)
        trainer.measure(BEFORE, batch)
        linear.fit_linear(head, states[: len(first)], first, names, groups, c)
        trainer.measure("after the linear stage", batch)
        best = trainer.fit_lora(stage, first[: stage.records], steps) if stage and steps else 0

        for parameter, start in zip(parameters, untrained, strict=True):
            parameter.data = start.data
        linear.fit_linear(head, states, everything, names, groups, c)
        if stage and best:
            examples = everything[: stage.records]
            growth = len(examples) / self.lora_records
            trainer.lora("All rows", stage, examples, round(steps * growth), "refit")(stop=round(best * growth))
        return self.first + self.out


Course = HeadCourse | LabelCourse


def course_of(recipe: Recipe, pool: list[Record], out: list[Record]) -> Course:
    return LabelCourse(recipe, pool, out) if isinstance(recipe, FixedLabels) else HeadCourse(recipe, pool, out)
