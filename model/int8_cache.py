"""Keeps a model's rounded weights on disk, a file for each layer. Rounding billions of them takes most of a start."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

VERSION = 1  # Raise it when model/int8.py rounds differently.

_log = logging.getLogger("schema_head")


class Rounded(NamedTuple):
    """A linear layer's weight in int8."""

    integers: Tensor
    scales: Tensor  # For each output.
    smoothing: Tensor | None  # For each input.


class Int8Cache:
    def __init__(self, fingerprint: str) -> None:
        self._folder = Path(constants.HF_ASSETS_CACHE, "schema-head", f"int8-{VERSION}-{fingerprint}")
        self._writes, self._announced = True, False

    def read(self, name: str) -> Rounded | None:
        """The layer's weight, unless its file is missing or damaged."""
        with suppress(OSError, SafetensorError, KeyError):
            stored = load_file(self._folder / f"{name}.safetensors")
            rounded = Rounded(stored["integers"], stored["scales"], stored.get("smoothing"))
            return rounded if torch.equal(_sums(rounded), stored["sums"]) else None
        return None

    def write(self, name: str, rounded: Rounded) -> None:
        """Stores the layer's weight, if the disk takes it. Several processes may do so at once."""
        if not self._writes:
            return
        tensors = {key: value for key, value in rounded._asdict().items() if value is not None}
        partial = self._folder / f"{name}.{os.getpid()}.partial"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            save_file(tensors | {"sums": _sums(rounded)}, partial)
            partial.replace(self._folder / f"{name}.safetensors")
        except (OSError, SafetensorError) as error:
            self._writes = False
            _log.warning("The weights in int8 cannot be kept in %s, so each start is slow: %s", self._folder, error)
            with suppress(OSError):
                partial.unlink()
        if self._writes and not self._announced:
            self._announced = True
            _log.warning("Keeping the weights in int8 in %s, so that later starts are quicker.", self._folder)


def _sums(rounded: Rounded) -> Tensor:
    """A checksum of each tensor's bytes, since a power cut can leave a file that is whole but blank."""
    parts = (one.flatten().view(torch.uint8) for one in rounded if one is not None)
    return torch.stack([one[: len(one) // 8 * 8].view(torch.int64).sum() + 1 for one in parts])
