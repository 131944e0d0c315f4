"""Backbones as they are served: each loaded once, for all the models that name the same files."""

import threading
from pathlib import Path
from typing import Any, cast

import torch
from transformers import PreTrainedModel

from schema_head.model.adapters import Adapters
from schema_head.model.backbones.base import Backbone
from schema_head.model.backbones.bert import BertBackbone
from schema_head.model.backbones.causal import CausalBackbone
from schema_head.model.backbones.loading import CONFIG_FILE, load_backbone, outline, random_backbone, read_config
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.model.hub import fetch_weights
from schema_head.model.int8 import has_int8, quantise, quantised_bytes
from schema_head.model.memory import NoRoom, fitting_dtype
from schema_head.model.packing import pack_linears
from schema_head.model.runtime import cap_memory, first_line, free_memory, pick_device, pick_dtype, trim_heap
from schema_head.model.spec import Spec
from schema_head.protocol import SetupError


class Shared:
    """A backbone, and the adapters of the models that use it."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.adapters, self.users = backbone, Adapters(backbone.module), 0
        self.lock = threading.RLock()  # Held for a pass, since taps and the active adapter are state on the module.


class Backbones:
    """The backbones that are loaded together. The first model's spec gives the settings that all share."""

    def __init__(self, first: Spec) -> None:
        self._first, self.device = first, pick_device(first.device)
        pick_dtype(first.dtype, self.device)
        if first.dtype == "int8" and not has_int8(self.device):
            raise SetupError("--dtype int8 needs --device cpu, on an x86 processor with AVX2. Use another type.")
        self._loaded: dict[object, Shared] = {}
        if first.memory_cap_bytes:
            cap_memory(self.device, first.memory_cap_bytes)

    def precision(self, spec: Spec) -> str:
        """The model's --dtype, with `auto` replaced where it means int8."""
        return "int8" if spec.dtype == "auto" and spec.prefers_int8 and has_int8(self.device) else spec.dtype

    def get(self, spec: Spec) -> Shared:
        """The backbone of a model that has a head. That model's own weights are then downloaded too."""
        precision, snapshot = self.precision(spec), spec.snapshot

        def key() -> object:
            return precision, *(path.resolve() for path in (snapshot / CONFIG_FILE, *shards(snapshot)))

        if key() not in self._loaded:
            if spec.tiny is None:
                backbone = load_backbone(snapshot, self.device, self.fetch(spec))
            else:
                backbone = random_backbone(spec.tiny, snapshot, self.device, pick_dtype(precision, self.device))
            backbone.int8 = precision == "int8"
            self._loaded[key()] = Shared(backbone)
        spec.fetch()
        self._loaded[key()].users += 1
        return self._loaded[key()]

    def add(self, backbone: Backbone, spec: Spec) -> Shared:
        """Takes in a backbone that one model has loaded for itself, and that this model quantises."""
        backbone.int8 = self.precision(spec) == "int8"
        return self._loaded.setdefault(backbone, Shared(backbone))

    def fetch(self, spec: Spec, auto_class: Any = None) -> torch.dtype:
        """Downloads the backbone's weights, once they are known to fit, and returns the type to load them in."""
        stored = (config := read_config(spec.snapshot)).dtype or config.get_text_config().dtype
        whole = outline(spec.snapshot, config, auto_class)
        # With a head, it may first have an adapter merged, in float32.
        return self.fetch_outlined(spec, whole, cast(PreTrainedModel, whole.base_model) if auto_class else None, stored)

    def fetch_outlined(
        self, spec: Spec, whole: PreTrainedModel, text: PreTrainedModel | None, stored: object
    ) -> torch.dtype:
        """Does the same from a model's outline. `text` is the part that can be quantised straight from the files."""
        in_int8 = None if text is None else quantised_bytes(whole, StockBackbone(text, chat=False).stack)
        dtype = fitting_dtype(whole.num_parameters(), in_int8, stored, self.precision(spec), self.device)
        fetch_weights(spec.backbone.name, spec.snapshot)
        return dtype

    def prepare(self) -> None:
        """Lays the weights out for serving."""
        everyone = self._loaded.values()
        for shared in everyone:
            if self._first.merge and shared.users == 1:
                shared.adapters.merge()
        weights = sum(tensor.nbytes for shared in everyone for tensor in shared.backbone.module.parameters())
        if 0 < (cap := self._first.memory_cap_bytes) < weights:
            raise SetupError(f"The weights take {weights} bytes, over the memory cap of {cap:.0f}.")
        for shared in everyone:
            backbone = shared.backbone
            if backbone.int8:
                if shared.users:  # One that a model loaded for itself is quantised already.
                    quantise(backbone.module, backbone.stack)
            elif isinstance(backbone, T5Backbone | CausalBackbone | BertBackbone):
                # Others may read a layer's weight without calling it.
                pack_linears(backbone.text_model)
        trim_heap()

    def accelerator_fault(self, error: BaseException) -> str:
        """What went wrong, if --device auto took an accelerator and the CPU might do better. Otherwise empty."""
        if self._first.device != "auto" or self.device.type == "cpu":
            return ""
        if isinstance(error, NoRoom):
            return error.figures
        cause = error.__cause__ if isinstance(error, SetupError) else error
        return first_line(cause) if isinstance(cause, RuntimeError) else ""  # How torch reports a device's failures.

    def release(self) -> None:
        self._loaded.clear()
        free_memory()


def shards(snapshot: Path) -> list[Path]:
    return sorted(snapshot.glob("model*.safetensors"))
