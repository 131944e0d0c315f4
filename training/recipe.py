"""A training recipe, as written in `configs/`. Its keys say which of three kinds it is."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from schema_head.model.folder import BackboneSource
from schema_head.model.head import HeadSizes
from schema_head.model.legacy.branched import branches
from schema_head.model.pooling import Tap
from schema_head.protocol import reading
from schema_head.render.template import StoredTemplate

CONFIGS = Path(str(files("schema_head.configs")))


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class _Head(HeadSizes):
    model_config = ConfigDict(extra="forbid")


class Holdout(_Section):
    """Records that are kept from training. They measure the model, stop it early, and fit its temperatures."""

    sources: list[str] = []  # Whole sources, which stand in for tasks that the model has never seen.
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1  # Of the states, when the data has none of those sources.
    records: PositiveInt = 1000  # At most this many are scored.


class Stage(_Section):
    records: PositiveInt | None = None  # The size of the sample; less data is used whole.
    passes: PositiveInt
    batch_records: PositiveInt
    head_rate: PositiveFloat
    # Taken from the right option's logit in training, so that rows which are only just right still teach.
    margin: NonNegativeFloat = 0.0
    patience: PositiveInt | None = None  # With it, the stage keeps its best weights, and stops after so many checks.


class LoraStage(Stage):
    rate: PositiveFloat
    rank: PositiveInt
    alpha: PositiveInt
    top_layers: PositiveInt
    # With it, `rate` is for a matrix whose weights have this root mean square, and others get theirs in proportion.
    weight_size: PositiveFloat | None = None


class Linear(_Section):
    c: PositiveFloat | None = None  # The inverse of the weight penalty. Without it, cross-validation chooses.


class Contrast(_Section):
    """When and how long the LoRA stage draws rows of one label together, as it does where labels have few rows."""

    rows_a_label: PositiveInt  # At most, on average.
    passes: PositiveInt


class Changes(_Section):
    """The keys of a template that a continued model can learn anew."""

    name: str | None = None
    shared_layers: NonNegativeInt | None = None
    shared_from_tokens: NonNegativeInt | None = None
    window_tokens: PositiveInt | None = None


class _Common(_Section):
    description: str
    seed: int = 0
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"  # Of the backbone's matrix products.
    minutes: PositiveFloat | None = None
    holdout: Holdout = Holdout()
    lora: LoraStage | None = None


class _OnBackbone(_Common):
    backbone: BackboneSource
    taps: Annotated[list[Tap], Field(min_length=1)]
    template: StoredTemplate

    @model_validator(mode="after")
    def _layout_fits_stages(self) -> Self:
        if self.template.version == 1:
            raise ValueError("a template of version 1 is no longer trained. Leave out its version")
        if branches(self.template):
            raise ValueError('use layout = "paired", and passage_tokens beside any max_paired_tokens')
        if (self.template.layout == "apart") != isinstance(self, FixedLabels):
            raise ValueError("the apart layout goes with [linear], and the paired one with [frozen]")
        return self


class NewHead(_OnBackbone):
    head: _Head
    frozen: Stage


class FixedLabels(_OnBackbone):
    head: None = None  # It is part of the hash that a stopped run is found by.
    linear: Linear
    contrast: Contrast | None = None


class Continued(_Common):
    start: str  # What --model would take.
    adapter: str | None = None  # For a published checkpoint that needs one.
    # In place of the model's own values. The hash that a stopped run is found by lacks it while it is None.
    template: Changes | None = Field(default=None, exclude_if=lambda changes: changes is None)
    frozen: Stage | None = None

    @model_validator(mode="after")
    def _has_a_stage(self) -> Self:
        if not (self.frozen or self.lora):
            raise ValueError("a recipe needs [frozen], [lora] or both")
        return self


Recipe = NewHead | FixedLabels | Continued


def read_recipe(path: Path) -> Recipe:
    with reading(path):
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if "start" in content:
            return Continued.model_validate(content)
        if "linear" in content and "head" in content:
            raise ValueError("a fixed-label model has no schema head. Delete [head].")
        if isinstance(template := content.get("template"), dict):
            template.setdefault("version", 2)
        return FixedLabels.model_validate(content) if "linear" in content else NewHead.model_validate(content)
