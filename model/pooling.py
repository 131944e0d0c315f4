"""Which of a backbone's outputs a model reads, and how a fixed-label model makes one vector of them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt, StrictInt

Tap = Literal["final"] | StrictInt  # The output after the last norm, or the residual stream that leaves a layer.
PoolingMode = Literal["cls", "max", "mean", "lasttoken"]  # As sentence-transformers names them.


class Dense(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    out_features: PositiveInt
    activation: Literal["Identity", "Tanh", "ReLU", "GELU"]


class Pooling(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tap: Tap = "final"
    modes: tuple[PoolingMode, ...] = ("mean",)  # Several are laid end to end.
    dense: tuple[Dense, ...] = ()
