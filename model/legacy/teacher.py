"""A teacher's answers as the first release saved them: in a stopped run's folder, by the place of their rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from schema_head.model.files import read_settings
from schema_head.protocol import SetupError

_FILES = "teacher-*.json"  # Each is named after its first row.


class _Shard(BaseModel):
    teacher: dict[str, Any]
    labels: list[dict[str, dict[str, float]]]
    warnings: list[str]


def refuse_answers_by_row(work: Path) -> None:
    """Stops a run from discarding such answers, if another run left them in `work`."""
    if any(work.glob(_FILES)):
        raise SetupError(
            f"{work} holds a teacher's answers from an earlier release, which fit only the data and flags "
            "of that run. Run it once as it was: a refused row no longer stops it, and rows can be edited "
            "after that. Or remove the folder, to ask the teacher again."
        )


def take_answers_by_row(work: Path, keys: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yields each file in today's form, and deletes it once the caller has saved that. `keys` name the run's rows."""
    for path in sorted(work.glob(_FILES)):
        old, own = read_settings(path, _Shard), keys[int(path.stem.removeprefix("teacher-")) :]
        lessons: dict[str, Any] = {key: {"labels": labels} for key, labels in zip(own, old.labels, strict=False)}
        lessons[own[0]]["warnings"] = old.warnings  # Only their count is used.
        yield {"teacher": old.teacher, "lessons": lessons}
        path.unlink()
