"""Backbones as they are served: each loaded once, for all the models that name the same files."""

import copy
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from transformers import PreTrainedModel

from schema_head.model.adapters import Adapters
from schema_head.model.backbones.base import Backbone
from schema_head.model.backbones.causal import CausalBackbone
from schema_head.model.backbones.loading import load_backbone, outline, random_backbone, read_config
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.model.int8 import has_int8, quantise, quantised_bytes
from schema_head.model.memory import fitting_dtype
from schema_head.model.packing import pack_linears
from schema_head.model.runtime import cap_memory, pick_device, pick_dtype, trim_heap
from schema_head.model.settings import ModelSettings
from schema_head.protocol import SetupError


class Shared:
    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.adapters, self.users = backbone, Adapters(backbone.module), 0
        self.lock = threading.RLock()  # Held for a pass, since taps and the active adapter are state on the module.


class Backbones:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.device = settings, pick_device(settings.device)
        pick_dtype(settings.dtype, self.device)
        if self.int8 and not has_int8(self.device):
            raise SetupError("--dtype int8 needs --device cpu, on an x86 processor with AVX2. Use another type.")
        self._loaded: dict[object, Shared] = {}
        self._dtypes: dict[tuple[Path, str], torch.dtype] = {}
        if settings.memory_cap_bytes:
            cap_memory(self.device, settings.memory_cap_bytes)

    @property
    def int8(self) -> bool:
        return self.settings.dtype == "int8"

    def in_dtype(self, name: str) -> "Backbones":
        """The same set, for a model whose type is not that of the flag."""
        view = copy.copy(self)
        view.settings = replace(self.settings, dtype=name)
        return view

    def get(self, snapshot: Path) -> Shared:
        dtype = pick_dtype(self.settings.dtype, self.device)
        key = dtype, self.int8, *(path.resolve() for path in (snapshot / "config.json", *shards(snapshot)))
        if key not in self._loaded:
            if (tiny := self.settings.tiny_config()) is None:
                self._loaded[key] = Shared(load_backbone(snapshot, self.device, self.dtype_for(snapshot)))
            else:
                self._loaded[key] = Shared(random_backbone(tiny, snapshot, self.device, dtype))
            self._loaded[key].backbone.int8 = self.int8
        self._loaded[key].users += 1
        return self._loaded[key]

    def add(self, backbone: Backbone) -> None:
        """One that a single model loaded for itself."""
        self._loaded[backbone] = Shared(backbone)

    def dtype_for(self, snapshot: Path, auto_class: Any = None) -> torch.dtype:
        """Refuses a model that fits in no type. It needs only the snapshot's configuration."""
        if (key := (snapshot, self.settings.dtype)) not in self._dtypes:
            stored = (config := read_config(snapshot)).dtype or config.get_text_config().dtype
            whole, in_int8 = outline(snapshot, config, auto_class), None
            if auto_class:  # With a head, it may first have an adapter merged, in float32.
                text = StockBackbone(cast(PreTrainedModel, whole.base_model), chat=False)
                in_int8 = quantised_bytes(whole, text.stack)
            self._dtypes[key] = fitting_dtype(whole.num_parameters(), in_int8, stored, self.settings.dtype, self.device)
        return self._dtypes[key]

    def prepare(self) -> None:
        """Lays the weights out for serving."""
        settings, everyone = self.settings, self._loaded.values()
        for shared in everyone:
            if settings.merge and shared.users == 1:
                shared.adapters.merge()
        weights = sum(tensor.nbytes for shared in everyone for tensor in shared.backbone.module.parameters())
        if 0 < (cap := settings.memory_cap_bytes) < weights:
            raise SetupError(f"The weights take {weights} bytes, over the memory cap of {cap:.0f}.")
        for shared in everyone:
            backbone = shared.backbone
            if backbone.int8:
                if shared.users:  # One that a model loaded for itself is quantised already.
                    quantise(backbone.module, backbone.stack)
            elif isinstance(backbone, T5Backbone | CausalBackbone):
                # Others may read a layer's weight without calling it.
                pack_linears(backbone.text_model)
        trim_heap()


def shards(snapshot: Path) -> list[Path]:
    return sorted(snapshot.glob("model*.safetensors"))
