"""A head directory: the two files of the published checkpoint format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, StrictBool
from torch import nn

from schema_head.model.backbones.base import Backbone
from schema_head.model.files import read_settings
from schema_head.model.head import HeadSizes, SchemaHead
from schema_head.model.pooling import Tap
from schema_head.model.tensors import check_tensors, read_tensors, write_tensors
from schema_head.protocol import SetupError
from schema_head.render import schema_v1

CONFIG_FILE = "schema_head_config.json"
WEIGHTS_FILE = "schema_head.safetensors"
DEFAULT_TAPS: list[Tap] = ["final", 25]  # The published 8B head's.

Head = TypeVar("Head", bound=nn.Module)


class _Sizes(HeadSizes):
    taps: list[Tap] | None = None
    template: str = schema_v1.NAME


class HeadConfig(BaseModel):
    head: _Sizes = _Sizes()
    taps: list[Tap] | None = None
    preview: StrictBool = True


def check_taps(taps: list[Tap], backbone: Backbone, source: Path | str) -> None:
    for tap in taps:
        if tap != "final" and not 0 <= tap < len(backbone.stack):
            layers = f"layers 0 to {len(backbone.stack) - 1}" if backbone.stack else 'no tap but "final"'
            raise SetupError(f"{source}: tap {tap} is out of range: the backbone has {layers}.")


def read_head_config(folder: Path) -> HeadConfig:
    return read_settings(folder / CONFIG_FILE, HeadConfig)


def load_head(folder: Path, backbone: Backbone, make: Callable[..., SchemaHead] = SchemaHead) -> SchemaHead:
    config = read_head_config(folder)
    taps = config.taps or config.head.taps or DEFAULT_TAPS
    check_taps(taps, backbone, folder / CONFIG_FILE)
    return with_weights(make(config.head, backbone.hidden_size, taps), folder / WEIGHTS_FILE, backbone)


def with_weights(head: Head, path: Path, backbone: Backbone) -> Head:
    tensors = read_tensors(path)
    check_tensors(path, tensors, head.state_dict())
    head.load_state_dict(tensors)
    return head.to(backbone.device).eval().requires_grad_(False)


def save_head(head: SchemaHead, template: str, folder: Path, *, preview: bool = False) -> None:
    folder.mkdir()
    sizes = head.sizes.model_dump(include=set(HeadSizes.model_fields))
    config = {"head": sizes | {"template": template}, "taps": head.taps, "preview": preview}
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n")
    write_tensors(head.state_dict(), folder / WEIGHTS_FILE)
