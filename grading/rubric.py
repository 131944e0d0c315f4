"""Which of the user's levels describes an answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from schema_head.grading.base import Asking, BaseGrader, Result, Row, given, is_empty, shares
from schema_head.protocol import RequestError, parse_questions


@dataclass(frozen=True)
class Rating(Result):
    probabilities: tuple[float, ...]  # Of each level, from the lowest.

    @property
    def level(self) -> int:
        return self.probabilities.index(max(self.probabilities))

    @property
    def score(self) -> float:
        """The expected level."""
        return sum(level * share for level, share in enumerate(self.probabilities))


class RubricGrader(BaseGrader[Rating]):
    needed, optional = ("answer",), ("question", "reference")
    takes_question = True

    def __init__(self, questions: Mapping[str, Any] | None = None) -> None:
        self.questions = dict(questions or {})
        parsed = parse_questions(self.questions) if questions else {}
        if [question.type for question in parsed.values()] != ["score"]:
            raise RequestError("invalid_request", "A rubric needs one question, of the type score.", "questions")
        (self._levels,) = (question["criteria"] for question in self.questions.values())

    def grade(self, row: Row) -> Asking[Rating]:
        if is_empty(row["answer"]):
            return Rating((1.0, *[0.0] * (len(self._levels) - 1)), warnings=("The answer is empty.",))
        body = {"state": given(row, "question", "reference", "answer"), "questions": self.questions}
        (reply,) = yield [body]
        return Rating(tuple(shares(body, reply)))

    def answer(self, result: Rating) -> dict[str, Any]:
        by_level = {"probabilities": result.probabilities, "legend": self._levels}
        return {name: {str(at): one for at, one in enumerate(values)} for name, values in by_level.items()}
