"""Reads, writes and checks files of weights. Every failure becomes one line that names the file."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from schema_head.protocol import SetupError, reading


def read_tensors(path: Path) -> dict[str, Tensor]:
    with reading(path):
        return load_file(path)


def write_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    """Writes a safetensors file that others may read, which `save_file` does not: a server is often another user."""
    path.write_bytes(save(dict(tensors)))


def check_tensors(path: Path, found: Mapping[str, Tensor], needed: Mapping[str, Tensor]) -> None:
    for name, tensor in needed.items():
        if name not in found:
            raise SetupError(f"{path} lacks the tensor {name}.")
        if found[name].shape != tensor.shape:
            raise SetupError(f"{path}: {name} has shape {list(found[name].shape)}, but {list(tensor.shape)} is needed.")
    if extra := sorted(found.keys() - needed.keys()):
        raise SetupError(f"{path} has the tensor {extra[0]}, which this model has no place for.")
