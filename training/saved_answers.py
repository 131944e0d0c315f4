"""A teacher's answers, saved beside the output. Each is found by its request, so rows may be edited or reordered."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from schema_head.data.folders import TEACHER_SUFFIX
from schema_head.data.outputs import write_json
from schema_head.model.files import read_settings
from schema_head.scoring.outcomes import Body
from schema_head.training.workspace import keep_from_git, unkeyed_answers

Identity = dict[str, Any]
SoftLabels = dict[str, dict[str, float]]  # By question id and option name.


class Lesson(BaseModel):
    """What the teacher said of one request."""

    labels: SoftLabels = {}
    warnings: list[str] = []
    refusal: str | None = None


class _Shard(BaseModel):
    teacher: Identity
    lessons: dict[str, Lesson]  # By the key of the request.


class _UnkeyedShard(BaseModel):
    teacher: Identity
    labels: list[SoftLabels]
    warnings: list[str]


def request_key(body: Body) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:32]


class SavedAnswers:
    """The folder outlives the run, so that training again with a mended row asks only for that row."""

    def __init__(self, output: Path) -> None:
        self.folder = output.with_name(output.name + TEACHER_SUFFIX)
        self.lessons: dict[str, Lesson] = {}
        self.teacher: Identity = {}  # Empty while no row has an answer.
        numbers = sorted(int(path.stem) for path in self.folder.glob("*.json") if path.stem.isdecimal())
        self._count = max(numbers, default=0)
        for number in numbers:
            self._take(read_settings(self.folder / f"{number}.json", _Shard))

    def add(self, teacher: Identity, lessons: Mapping[str, Lesson]) -> None:
        if not lessons:
            return
        self.folder.mkdir(exist_ok=True)
        keep_from_git(self.folder)
        shard = _Shard(teacher=teacher, lessons=dict(lessons))
        self._count += 1
        write_json(self.folder / f"{self._count}.json", shard.model_dump(exclude_defaults=True))
        self._take(shard)

    def adopt(self, work: Path, keys: Sequence[str]) -> None:
        """Moves in the answers that the first release saved in `work`. `keys` are those of that run's rows."""
        for path in unkeyed_answers(work):
            old, start = read_settings(path, _UnkeyedShard), int(path.stem.removeprefix("teacher-"))
            lessons = {key: Lesson(labels=labels) for key, labels in zip(keys[start:], old.labels, strict=False)}
            lessons[keys[start]].warnings = old.warnings  # Only their count is used.
            self.add(old.teacher, lessons)
            path.unlink()

    def _take(self, shard: _Shard) -> None:
        self.lessons |= shard.lessons
        if any(lesson.labels for lesson in shard.lessons.values()):
            self.teacher = shard.teacher
