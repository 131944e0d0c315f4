"""The work folder beside the output, from which a killed run resumes."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from schema_head.data.folders import WORK_SUFFIX
from schema_head.data.outputs import locked, replacing, write_text, writing
from schema_head.model.legacy.teacher import refuse_answers_by_row
from schema_head.model.tensors import write_tensors
from schema_head.protocol import SetupError

SCHEDULE_FILE = "schedule.json"
_LOCK_FILE = "lock"


@contextmanager
def workspace(output: Path, identity: str, *, restart: bool = False) -> Iterator[Path]:
    """Yields the folder, and removes it once the run has succeeded.

    `identity` stands for the recipe and data. Another run's work is refused, or with `restart` discarded.
    """
    check_new(output)
    folder = output.with_name(output.name + WORK_SUFFIX)
    stamp = folder / f"run-{identity}"
    with locked(folder / _LOCK_FILE):
        if not stamp.exists():
            refuse_answers_by_row(folder)
            if (others := _saved(folder)) - {folder / SCHEDULE_FILE} and not restart:
                raise SetupError(
                    f"{folder} holds a run with another recipe, time limit or data. Remove it to start anew."
                )
            for path in (*others, *folder.glob("run-*")):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
        with writing(folder):
            stamp.touch()
            yield folder
    shutil.rmtree(folder)


def check_new(output: Path) -> None:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise SetupError(f"{output} already exists. Choose another --output, or remove it.")


def training_began(folder: Path) -> bool:
    return bool(_saved(folder))


def _saved(folder: Path) -> set[Path]:
    return {path for path in folder.iterdir() if not path.name.startswith((".", "run-", _LOCK_FILE))}


def keep_from_git(folder: Path, patterns: Sequence[str] = ("*",)) -> None:
    lines = ["# These files can reveal the rows that were trained on.", *patterns]
    write_text(folder / ".gitignore", "".join(f"{line}\n" for line in lines))


def save_whole(tensors: Mapping[str, Tensor], path: Path) -> None:
    """Writes tensors atomically, so that a kill leaves the old file or the new one."""
    with replacing(path) as partial:
        write_tensors(tensors, partial)
