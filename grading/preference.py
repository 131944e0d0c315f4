"""Which of two responses is better."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from schema_head.grading.base import Asking, BaseGrader, Lesson, Result, Row, chances, given, is_empty
from schema_head.grading.thoughts import final

_BETTER = {"type": "choice", "instructions": "Which response is better?", "criteria": {"A": None, "B": None}}


@dataclass(frozen=True)
class Preference(Result):
    probabilities: dict[str, float]  # That `a` is the better, and that `b` is.

    @property
    def winner(self) -> Literal["a", "b"] | None:
        """The better response, or None for a tie."""
        a, b = self.probabilities.values()
        return None if a == b else "a" if a > b else "b"


class PreferenceGrader(BaseGrader[Preference]):
    needed, optional = ("question", "response_a", "response_b"), ("reference",)
    best_model = "xl"
    question: ClassVar[dict[str, Any]] = {"better": _BETTER | {"criteria": {"a": None, "b": None}}}

    def grade(self, row: Row) -> Asking[Preference]:
        """Asks in both orders. The responses are sorted first, so that swapping them sends the very same requests."""
        a, b = final(row["response_a"]), final(row["response_b"])
        if a == b or is_empty(a) or is_empty(b):
            sign = is_empty(b) - is_empty(a)
            return _led_by(sign, "A response is empty." if sign else "The responses are the same.")
        pair, shared = sorted((a, b), key=ascii), given(row, "question", "reference")
        states = (shared | {"response_a": one, "response_b": other} for one, other in (pair, pair[::-1]))
        first, second = yield from chances([{"state": state, "questions": {"better": _BETTER}} for state in states])
        return _led_by(first - second if a == pair[0] else second - first)

    def teach(self, row: Row, label: str) -> Asking[list[Lesson]]:
        better = final(row[f"response_{label}"])
        bodies = [body for body, _ in (yield from super().teach(row, label))]
        return [(body, {"better": "A" if body["state"]["response_a"] == better else "B"}) for body in bodies]

    def answer(self, result: Preference) -> dict[str, Any]:
        return {"probabilities": result.probabilities}


def _led_by(lead: float, *warnings: str) -> Preference:
    return Preference({"a": (1 + lead) / 2, "b": (1 - lead) / 2}, warnings=warnings)
