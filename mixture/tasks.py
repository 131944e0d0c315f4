"""Reads the model-written, model-labelled tasks in `written/`. To check a file: python -m mixture.tasks FILE"""

import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

WRITTEN = Path(__file__).parent / "written"
UNLABELLED = "?"


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Ask(_Strict):
    type: Literal["choice", "noul", "score"]
    wordings: Annotated[list[str], Field(min_length=1)]
    opposites: list[str] = []  # Wordings of a noul whose answer is the reverse.
    criteria: dict[str, str] | list[str] = {}
    fallback: str | None = None  # The option of a choice that wins when no other fits.

    @model_validator(mode="after")
    def _criteria_fit_type(self) -> Self:
        if isinstance(self.criteria, list) != (self.type == "score") or (self.opposites and self.type != "noul"):
            raise ValueError("only a score lists its criteria, and only a noul has opposites")
        if self.type == "noul" and set(self.criteria) not in (set(), {"true", "false"}):
            raise ValueError("a noul's criteria are true and false")
        if self.fallback is not None and self.fallback not in self.criteria:
            raise ValueError(f"the fallback {self.fallback!r} is not an option")
        return self

    def accepts(self, label: object) -> bool:
        if self.type == "choice":
            return isinstance(label, str) and label in self.criteria
        return type(label) is bool if self.type == "noul" else type(label) is int and 0 <= label < len(self.criteria)


class Task(_Strict):
    """A row is its state (one text, or one for each field that is not fixed), then a label for each question."""

    name: str
    fields: list[str] = []
    fixed: dict[str, str] = {}  # Fields that are the same in every row, such as a policy.
    questions: Annotated[list[Ask], Field(min_length=1)]
    rows: list[list[Any]]

    @property
    def width(self) -> int:
        return len(self.fields) or 1

    @model_validator(mode="after")
    def _rows_fit(self) -> Self:
        if self.fixed and not self.fields:
            raise ValueError(f"{self.name}: fixed needs fields")
        for row in self.rows:
            texts, labels = row[: self.width], row[self.width :]
            if len(labels) != len(self.questions) or not all(isinstance(text, str) for text in texts):
                raise ValueError(f"{self.name}: {row} is not {self.width} texts and {len(self.questions)} labels")
            if not all(
                label == UNLABELLED or ask.accepts(label) for ask, label in zip(self.questions, labels, strict=True)
            ):
                raise ValueError(f"{self.name}: {row} has a label that its question does not offer")
        return self


class Passage(_Strict):
    """Each fact is a noul, its negation, and the answer to the first. Both name their subject, so passages stack."""

    text: str
    facts: Annotated[list[tuple[str, str, bool]], Field(min_length=1)]


class Source(_Strict):
    """Retrieved chunks, claims that they back or not, and questions that they answer or not."""

    chunks: Annotated[list[str], Field(min_length=1)]
    claims: Annotated[list[tuple[str, bool]], Field(min_length=1)]
    questions: list[tuple[str, bool]] = []


class TaskFile(_Strict):
    task: list[Task] = []
    passage: list[Passage] = []
    source: list[Source] = []


def read_tasks(path: Path) -> TaskFile:
    return TaskFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))


if __name__ == "__main__":
    content = read_tasks(Path(sys.argv[1]))
    labels = [label for task in content.task for row in task.rows for label in row[task.width :]]
    facts = [fact[-1] for one in content.passage for fact in one.facts]
    facts += [fact[-1] for one in content.source for fact in (*one.claims, *one.questions)]
    sides = Counter(label for label in labels + facts if type(label) is bool)
    print(f"{len(content.task)} tasks, {sum(len(task.rows) for task in content.task)} rows, {len(labels)} labels")
    print(f"{len(content.passage)} passages, {len(content.source)} sources")
    print(f"Nouls: {sides[True]} true, {sides[False]} false")
