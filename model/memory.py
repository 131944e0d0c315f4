"""Chooses a type in which a model's weights fit the machine, before any of them is downloaded or read."""

import logging
import sys
from pathlib import Path

import psutil
import torch

from schema_head.model.runtime import pick_dtype
from schema_head.protocol import SetupError

HEADROOM = 1.15  # For loading, and for a short request.
SHARE_OFF_LINUX = 0.75  # Of all memory. macOS and Windows count as used what they would give up.

_log = logging.getLogger("schema_head")


def free_bytes(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    memory = psutil.virtual_memory()
    if sys.platform != "linux":
        return int(SHARE_OFF_LINUX * memory.total)
    files = (cgroup / "memory.max", cgroup / "memory" / "memory.limit_in_bytes")  # A container's, in versions 2 and 1.
    limits = [int(text) for file in files if file.is_file() and (text := file.read_text().strip()).isdigit()]
    return int(min([memory.available, *(limit - psutil.Process().memory_info().rss for limit in limits)]))


def fitting_dtype(name: str, weights: int, stored: object, asked: str, device: torch.device) -> torch.dtype:
    """`weights` is their count, `stored` their type in the files, and `asked` the --dtype. CUDA reports for itself."""
    dtype, free = pick_dtype(asked, device), free_bytes()
    wide, narrow = (HEADROOM * weights * size for size in (dtype.itemsize, 2))
    if device.type == "cuda" or wide <= free:
        return dtype
    figures = f"{name} needs {wide / 1e9:.1f} GB in {_spelled(dtype)}, and {free / 1e9:.1f} GB are free."
    if narrow > free:
        raise SetupError(f"{figures} Even in 16 bits it needs {narrow / 1e9:.1f} GB. Use a smaller model.")
    if asked != "auto" or not (isinstance(stored, torch.dtype) and stored.itemsize == 2):
        raise SetupError(f"{figures} With --dtype bfloat16 it needs {narrow / 1e9:.1f} GB.")
    _log.warning("%s It is loaded in %s, as it is stored.", figures, _spelled(stored))
    return stored


def _spelled(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
