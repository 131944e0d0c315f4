"""The stages of a schema head: the records that each takes, what they cost, and their order."""

from collections.abc import Sequence

from schema_head.data.records import Record
from schema_head.training.examples import Example
from schema_head.training.pace import Pace, Schedule
from schema_head.training.recipe import Continued, NewHead
from schema_head.training.stages import Trainer
from schema_head.training.validation import BEFORE

Examples = Sequence[Example]


class HeadCourse:
    """The head on frozen features, and then the head with LoRA."""

    def __init__(self, recipe: NewHead | Continued, pool: list[Record], out: list[Record]) -> None:
        self._recipe, self.out = recipe, out[: recipe.holdout.records]
        self.first = pool[: recipe.frozen.records] if recipe.frozen else []
        # The second stage begins with the records that the first has not used.
        self.second = (pool[len(self.first) :] + self.first)[: recipe.lora.records] if recipe.lora else []

    def cost(self, pace: Pace, share: float, scored: int) -> tuple[int, float]:
        """The first stage's records, and the seconds beside those of the LoRA stage."""
        if not (stage := self._recipe.frozen):
            return 0, scored * pace.read
        records = max(min(len(self.first), stage.batch_records), round(share * len(self.first)))
        return records, (records + scored) * pace.read + records * stage.passes * pace.head_step

    def run(self, trainer: Trainer, first: Examples, second: Examples, plan: Schedule) -> list[Record]:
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
