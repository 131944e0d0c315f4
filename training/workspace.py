"""The folder beside the output that lets a killed run go on."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from schema_head.data.outputs import locked, replacing, writing
from schema_head.model.files import write_tensors
from schema_head.protocol import SetupError

SCHEDULE_FILE = "schedule.json"


@contextmanager
def workspace(output: Path, identity: str) -> Iterator[Path]:
    """Yields the folder, and removes it once the run has succeeded. `identity` stands for the recipe and data."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise SetupError(f"{output} already exists. Choose another --output, or remove it.")
    folder = output.with_name(output.name + ".training")
    stamp = folder / f"run-{identity}"
    with locked(folder / "lock"):
        if not stamp.exists():
            others = [path for path in folder.iterdir() if path.name != "lock"]
            if any(not (path.name.startswith("run-") or path.name == SCHEDULE_FILE) for path in others):
                raise SetupError(
                    f"{folder} holds a run with another recipe, time limit or data. Remove it to start anew."
                )
            for path in others:  # That run failed before it had trained.
                path.unlink()
        with writing(folder):
            stamp.touch()
            yield folder
    shutil.rmtree(folder)


def save_whole(tensors: Mapping[str, Tensor], path: Path) -> None:
    """A kill leaves the old file or the new one, never a part."""
    with replacing(path) as partial:
        write_tensors(tensors, partial)
