"""A training recipe, as written in `configs/`."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from model.files import reading
from model.folder import BackboneSource
from model.head import HeadSizes, Tap
from render.template import Template


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class _Head(HeadSizes):
    model_config = ConfigDict(extra="forbid")


class Holdout(_Section):
    """Records that are never trained on. They measure the model and fit its temperatures."""

    sources: list[str] = []  # Whole sources, which stand in for tasks that the model has never seen.
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1  # Of the states, when the data has none of those sources.
    records: PositiveInt = 1000  # At most this many are scored.


class Stage(_Section):
    records: PositiveInt  # The size of the sample; less data is used whole.
    passes: PositiveInt
    batch_records: PositiveInt
    head_rate: PositiveFloat


class LoraStage(Stage):
    rate: PositiveFloat
    rank: PositiveInt
    alpha: PositiveInt
    top_layers: PositiveInt


class Recipe(_Section):
    description: str
    seed: int = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # Of the backbone's matrix products.
    backbone: BackboneSource
    taps: Annotated[list[Tap], Field(min_length=1)]
    template: Template
    head: _Head
    holdout: Holdout = Holdout()
    frozen: Stage
    lora: LoraStage | None = None


def read_recipe(path: Path) -> Recipe:
    with reading(path):
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
