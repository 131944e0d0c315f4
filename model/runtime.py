"""Where and how the numbers are computed."""

import ctypes
import gc
import mmap
import os
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging import getLogger

import torch
from transformers.utils import logging

from schema_head.model.cgroups import cpu_quota
from schema_head.protocol import SetupError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16, "int8": torch.float32}

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OMP_PAUSE_SOFT = 1

_log = getLogger("schema_head")


def pick_device(name: str) -> torch.device:
    """The device of that name, once it has run a trial product. `auto` gives the CPU if the accelerator fails it."""
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        device = best if name == "auto" else torch.device(name)
    except RuntimeError:
        raise SetupError(f"Unknown device {name!r}: use auto, cpu, cuda, cuda:N or mps.") from None
    if device.type == "cpu":
        return device
    if name != "auto" and (device.type != best.type or (device.index or 0) >= torch.accelerator.device_count()):
        raise SetupError(f"The device {name} is not available on this machine.")
    try:
        _multiply_on(device)
    except Exception as error:
        if name != "auto":
            raise SetupError(f"This torch cannot compute on {device}. Use --device cpu. {first_line(error)}") from error
        _log.warning("Using the CPU, because this torch cannot compute on %s: %s", device, first_line(error))
        return torch.device("cpu")
    return device


def _multiply_on(device: torch.device) -> None:
    """Runs a small product. torch calls a card available even if it has no kernels for it, as for a V100."""
    ones = torch.ones(8, 8, device=device)
    (ones @ ones).sum().item()


def first_line(error: BaseException) -> str:
    """A device's error without the advice on debugging that torch adds."""
    return str(error).strip().partition("\n")[0]


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    """The type of the floating-point numbers."""
    if name == "auto":
        return torch.bfloat16 if device.type == "cuda" and has_fast_bfloat16(device) else torch.float32
    if name not in DTYPES:
        raise SetupError(f"Unknown dtype {name!r}: use auto, {', '.join(DTYPES)}.")
    return DTYPES[name]


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is faster than float32 on the device. On Intel processors without AMX it is slower."""
    if device.type == "cpu":
        cpu = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}  # Older releases lack it.
        return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and "AMD" in cpu["cpu_name"]))
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)  # A T4 or V100 emulates it.


def now(device: torch.device) -> float:
    """Seconds on a clock, once the device has finished its work."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def tune_process(*, training: bool = False) -> None:
    """Changes process-wide settings for speed. The commands own their process and call this; the library never does."""
    logging.set_verbosity_error()
    torch.backends.cuda.enable_cudnn_sdp(False)  # As `without_cudnn_attention` does, for training too.
    torch.set_flush_denormal(True)  # Attention weights underflow, and denormal arithmetic is very slow.
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each large tensor is mapped, faulted in and unmapped again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1 if training else 256 * 2**20)  # A training step frees far more.
    if "OMP_NUM_THREADS" not in os.environ:
        # torch counts the host's cores, and too many threads stall each other.
        torch.set_num_threads(min(torch.get_num_threads(), cpu_quota() or sys.maxsize))


@contextmanager
def quietly() -> Iterator[None]:
    """Hides transformers' reports and bars, and then puts the caller's settings back. We check weights ourselves."""
    level = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda make, args, given: make(*args, **given | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Turns cuDNN's attention off inside. It builds a plan for each new shape, and most requests have one."""
    before = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)


def trim_heap() -> None:
    """Give back the gaps that freed tensors left, or resident memory creeps up from batch to batch."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def discard(tensor: torch.Tensor) -> None:
    """Give back the pages of a tensor that is never read again. A snapshot's would stay until its last tensor goes."""
    if sys.platform == "linux" and tensor.is_contiguous():
        start = tensor.data_ptr() + -tensor.data_ptr() % mmap.PAGESIZE
        size = max(0, tensor.data_ptr() + tensor.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


def release_threads() -> None:
    """End the calling thread's OpenMP workers, before another thread takes over the model.

    With more workers than cores, even idle ones, OpenMP sleeps between kernels in place of spinning.
    """
    if sys.platform == "linux" and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        pause(_OMP_PAUSE_SOFT)


def cap_memory(device: torch.device, cap_bytes: float) -> None:
    """Make an accelerator's allocator fail past the cap. The CPU's has no such setting."""
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, cap_bytes / total), device.index)
    elif device.type == "mps":
        torch.mps.set_per_process_memory_fraction(min(1.0, cap_bytes / torch.mps.recommended_max_memory()))


def free_memory() -> None:
    """Frees what a dropped model held. Modules refer to themselves, so counting references is not enough."""
    gc.collect()
    if torch.accelerator.is_available():
        with suppress(RuntimeError):  # A card that has failed may fail this too.
            torch.accelerator.empty_cache()
