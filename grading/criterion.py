"""A question of the user's own, asked about some of a row's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from schema_head.grading.base import Asking, BaseGrader, Result, Row, shares
from schema_head.protocol import RequestError

COLUMNS = "columns"  # The key of a question that names what it reads.


@dataclass(frozen=True)
class Judged(Result):
    answer: dict[str, Any]  # As the model gave it.


class Criterion(BaseGrader[Judged]):
    """It is not in the table of graders, since each is made from its question. With no `fields`, it reads them all."""

    needed = optional = ()

    def __init__(self, key: str, question: Mapping[str, Any]) -> None:
        named = question.get(COLUMNS, [])
        sound = isinstance(named, list) and all(isinstance(name, str) and name.strip() for name in named)
        if not sound or (COLUMNS in question and not named):
            raise RequestError("invalid_request", f"The {COLUMNS} of {key!r} must be a list of names.", "questions")
        self._named = tuple(dict.fromkeys(named))
        self.questions = {key: {name: value for name, value in question.items() if name != COLUMNS}}

    @property
    def fields(self) -> Sequence[str]:
        return self._named

    def lacks(self, row: Row) -> str | None:
        return next((name for name in self._named if row.get(name, "") == "" and name != "answer"), None)

    def grade(self, row: Row) -> Asking[Judged]:
        body = {"state": dict(row), "questions": self.questions}
        (reply,) = yield [body]
        shares(body, reply)  # It refuses a malformed answer.
        return Judged(reply.response["answers"][self.key])

    def answer(self, result: Judged) -> dict[str, Any]:
        return result.answer
