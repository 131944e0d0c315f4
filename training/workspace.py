"""The folder beside the output that lets a killed run go on."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from torch import Tensor

from evaluation.outputs import replacing
from model.files import write_tensors
from render.errors import SetupError


@contextmanager
def workspace(output: Path, identity: str) -> Iterator[Path]:
    """Yields the folder, and removes it once the run has succeeded. `identity` stands for the recipe and data."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise SetupError(f"{output} already exists. Choose another --output, or remove it.")
    folder = output.with_name(output.name + ".training")
    stamp = folder / f"run-{identity}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise SetupError(f"Another run is training {output}.") from None
    except OSError as error:
        raise SetupError(f"{folder} cannot be written: {error.strerror}.") from None
    with lock:
        if not stamp.exists() and any(path.name != "lock" for path in folder.iterdir()):
            raise SetupError(
                f"{folder} holds a run with another recipe, time limit or data. Remove it to start afresh."
            )
        stamp.touch()
        yield folder
    shutil.rmtree(folder)


def save_whole(tensors: Mapping[str, Tensor], path: Path) -> None:
    """A kill leaves the old file or the new one, never a part."""
    with replacing(path) as partial:
        write_tensors(tensors, partial)
