"""Finds a model's files: a local folder as it is, a huggingface.co repository in the download cache."""

from pathlib import Path

from huggingface_hub import snapshot_download

from model.files import reading
from model.folder import BackboneSource
from render.errors import SetupError

# Weights in any other format would be unpickled, and code is never run.
_WANTED = ["*.json", "*.safetensors", "*.jinja"]
# Some repositories hold their weights a second time, for other runtimes.
_UNWANTED = ["onnx/*", "openvino/*", "consolidated*", "original/*"]


def locate(name: str, revision: str | None = None) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if name.count("/") != 1 or name.startswith((".", "/", "~")):
        raise SetupError(f"{name} is not a folder.")
    with reading(f"{name} is not a folder, and could not be downloaded from huggingface.co"):
        return Path(snapshot_download(name, revision=revision, allow_patterns=_WANTED, ignore_patterns=_UNWANTED))


def pin(name: str, snapshot: Path) -> BackboneSource:
    """What finds the same files again from anywhere. The cache names a snapshot after its commit."""
    if Path(name).is_dir():
        return BackboneSource(name=str(snapshot.resolve()))
    return BackboneSource(name=name, revision=snapshot.name)
