"""Chooses a type in which a model's weights fit the machine, before any of them is downloaded or read."""

import logging
import sys
from pathlib import Path

import psutil
import torch

from schema_head.model.int8 import has_int8
from schema_head.model.runtime import pick_dtype
from schema_head.protocol import SetupError

HEADROOM = 1.15  # For loading, and for a short request.
INT8_BYTES = 1.2  # For a weight, on average: the word vectors stay in float32.
SHARE_OFF_LINUX = 0.75  # Of all memory. macOS and Windows count as used what they would give up.

_log = logging.getLogger("schema_head")


def free_bytes(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    memory = psutil.virtual_memory()
    if sys.platform != "linux":
        return int(SHARE_OFF_LINUX * memory.total)
    files = (cgroup / "memory.max", cgroup / "memory" / "memory.limit_in_bytes")  # A container's, in versions 2 and 1.
    limits = [int(text) for file in files if file.is_file() and (text := file.read_text().strip()).isdigit()]
    return int(min([memory.available, *(limit - psutil.Process().memory_info().rss for limit in limits)]))


def shortfall(weights: int, dtype: torch.dtype, device: torch.device) -> str:
    """The figures, if so many weights do not fit. CUDA raises an error of its own, and kills nothing."""
    needed, free = HEADROOM * weights * dtype.itemsize, free_bytes()
    if device.type == "cuda" or needed <= free:
        return ""
    return f"The model needs {needed / 1e9:.1f} GB in {_spelled(dtype)}, and {free / 1e9:.1f} GB are free."


def fitting_dtype(weights: int, stored: object, asked: str, device: torch.device) -> torch.dtype:
    """`stored` is the weights' type in the files, and `asked` the --dtype."""
    if not (figures := shortfall(weights, dtype := pick_dtype(asked, device), device)):
        return dtype
    hint = " A language model needs less with --dtype int8." * has_int8(device)
    if shortfall(weights, torch.bfloat16, device):
        raise SetupError(f"{figures} It does not fit in 16 bits either. Use a smaller model.{hint}")
    if asked != "auto" or not (isinstance(stored, torch.dtype) and stored.itemsize == 2):
        raise SetupError(f"{figures} With --dtype bfloat16 it needs half as much.")
    _log.warning("%s It is loaded in %s, as it is stored.%s", figures, _spelled(stored), hint)
    return stored


def int8_source(weights: int, stored: object, device: torch.device) -> torch.dtype:
    """The type to quantise from. In that of the files, the weights are only mapped, and need no room of their own."""
    if figures := shortfall(round(INT8_BYTES * weights), torch.int8, device):
        raise SetupError(f"{figures} Use a smaller model.")
    return stored if isinstance(stored, torch.dtype) else torch.float32


def _spelled(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
