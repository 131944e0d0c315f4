"""What every input file is read into: a record for each row, or the reason why there is none."""

from dataclasses import dataclass, field
from typing import Any

from schema_head.protocol import Request


@dataclass(frozen=True)
class Gold:
    task: str
    keys: tuple[str, ...]  # The option names, in the order that metrics use. It breaks their ties.
    label: int  # An index into `keys`.

    @property
    def name(self) -> str:
        return self.keys[self.label]


@dataclass(frozen=True)
class Record:
    place: str  # The file and line, for messages.
    id: str
    body: dict[str, Any]  # The request, as it is sent.
    request: Request
    gold: dict[str, Gold]  # By question id. A question may have none.
    suite: str
    source: str
    split: str = "all"
    variant: str = "clean"
    soft: dict[str, dict[str, float]] = field(default_factory=dict)  # By question id and option name. For training.


@dataclass(frozen=True)
class BadRow:
    place: str
    id: str
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


Row = Record | BadRow
