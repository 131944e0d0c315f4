"""A teacher's answers, saved beside the output. Each is found by its request, so rows may be edited or reordered."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from schema_head.data.folders import TEACHER_SUFFIX
from schema_head.data.outputs import write_json
from schema_head.model.files import read_settings
from schema_head.scoring.outcomes import Body
from schema_head.training.workspace import keep_from_git


class Lesson(BaseModel):
    """What the teacher said of one request."""

    labels: dict[str, dict[str, float]] = {}  # By question id and option name.
    warnings: list[str] = []
    refusal: str | None = None


class Shard(BaseModel):
    teacher: dict[str, Any]  # Its identity.
    lessons: dict[str, Lesson]  # By the key of the request.


def request_key(body: Body) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:32]


class SavedAnswers:
    """The answers in the output's `.teacher` folder. It outlives the run, so a later one asks only for new rows."""

    def __init__(self, output: Path) -> None:
        self.folder = output.with_name(output.name + TEACHER_SUFFIX)
        self.lessons: dict[str, Lesson] = {}
        self.teacher: dict[str, Any] = {}  # Empty while no row has an answer.
        numbers = sorted(int(path.stem) for path in self.folder.glob("*.json") if path.stem.isdecimal())
        self._count = max(numbers, default=0)
        for number in numbers:
            self._take(read_settings(self.folder / f"{number}.json", Shard))

    def add(self, shard: Shard) -> None:
        if not shard.lessons:
            return
        self.folder.mkdir(exist_ok=True)
        keep_from_git(self.folder)
        self._count += 1
        write_json(self.folder / f"{self._count}.json", shard.model_dump(exclude_defaults=True))
        self._take(shard)

    def _take(self, shard: Shard) -> None:
        self.lessons |= shard.lessons
        if any(lesson.labels for lesson in shard.lessons.values()):
            self.teacher = shard.teacher
