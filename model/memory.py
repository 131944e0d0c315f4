"""Chooses a type in which a model's weights fit the device, before any of them is downloaded or read."""

import logging
import sys

import psutil
import torch

from schema_head.model.cgroups import memory_left
from schema_head.model.int8 import has_int8
from schema_head.model.runtime import pick_dtype
from schema_head.protocol import SetupError

HEADROOM = 1.15  # For loading, and for a short request.
SHARE_OFF_LINUX = 0.75  # Of all memory. macOS and Windows count as used what they would give up.

_log = logging.getLogger("schema_head")


class NoRoom(SetupError):
    """A model that does not fit the device: the figures, and what to do about it."""

    def __init__(self, figures: str, advice: str = "") -> None:
        super().__init__(f"{figures} {advice}".strip())
        self.figures = figures


def free_bytes() -> int:
    memory = psutil.virtual_memory()
    if sys.platform != "linux":
        return int(SHARE_OFF_LINUX * memory.total)
    return memory.available if (left := memory_left()) is None else min(memory.available, left)


def _free_on_card(device: torch.device) -> int:
    """A card's free bytes: those that the driver has free, and those that torch holds but does not use."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def shortfall(weights: int, dtype: torch.dtype, device: torch.device) -> str:
    """A sentence on the memory needed and free, if so many weights do not fit. Otherwise empty."""
    free, where = (_free_on_card(device), f" on {device}") if device.type == "cuda" else (free_bytes(), "")
    if (needed := HEADROOM * weights * dtype.itemsize) <= free:
        return ""
    return f"The model needs {needed / 1e9:.1f} GB in {_spelled(dtype)}, and {free / 1e9:.1f} GB are free{where}."


def fitting_dtype(weights: int, in_int8: int | None, stored: object, asked: str, device: torch.device) -> torch.dtype:
    """The type to load the weights in. `stored` is their type in the files, and `asked` the --dtype.

    `in_int8` is the bytes that it takes to quantise them straight from the files, for a model that can be.
    """
    if asked == "int8" and in_int8:
        if not (figures := shortfall(in_int8, torch.int8, device)):
            # In the files' own type they are only mapped, and need no room of their own.
            return stored if isinstance(stored, torch.dtype) else torch.float32
    elif not (figures := shortfall(weights, dtype := pick_dtype(asked, device), device)):
        return dtype
    int8_fits = in_int8 and has_int8(device) and not shortfall(in_int8, torch.int8, device)
    hint = " It fits with --dtype int8." if int8_fits else ""
    if shortfall(weights, torch.bfloat16, device):
        smaller = "Use a smaller model, or --device cpu." if device.type == "cuda" else "Use a smaller model."
        raise NoRoom(figures, f"It does not fit in 16 bits either.{hint or f' {smaller}'}")
    if asked != "auto" or not (isinstance(stored, torch.dtype) and stored.itemsize == 2):
        raise NoRoom(figures, f"With --dtype bfloat16 it needs {HEADROOM * 2 * weights / 1e9:.1f} GB.")
    _log.warning("%s It is loaded in %s, as it is stored.%s", figures, _spelled(stored), hint)
    return stored


def _spelled(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
