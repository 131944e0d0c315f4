"""Whether an answer says what a reference answer does."""

from dataclasses import dataclass
from typing import Any, ClassVar

from schema_head.grading import references
from schema_head.grading.base import Asking, BaseGrader, Row, Verdict, chances, is_empty, noul
from schema_head.grading.conversations import asking
from schema_head.grading.tables import without_tables
from schema_head.grading.thoughts import final
from schema_head.protocol import RequestError
from schema_head.render.prose import prose

LACKING = 1 / 3  # A part of the reference is missing if it is less likely to be there. Rewording lowers that too.
ASKED_FOR = 2 / 3  # A part of the reference is needed if it is at least this likely to answer the question.

_KEY = "correct"
_EXPECTED = "Does the response give the expected answer?"
_MENTIONS = "Does the response mention this: {}"
_ANSWERS = "Does the response answer the question, or a part of it?"


@dataclass(frozen=True)
class Correctness(Verdict):
    pass


class CorrectnessGrader(BaseGrader[Correctness]):
    needed, optional = ("reference", "answer"), ("question",)
    vital = ("reference",)
    version = 2
    question: ClassVar[dict[str, Any]] = {_KEY: {"type": "noul", "instructions": _EXPECTED}}

    def grade(self, row: Row) -> Asking[Correctness]:
        """Asks if the answer matches, and then if it has each part of the reference: a model passes half an answer."""
        reference, answer, asked = row["reference"], final(row["answer"]), asking(row.get("question"))
        if is_empty(reference):
            raise RequestError("invalid_request", "The reference is empty, so nothing can match it.", "reference")
        if is_empty(answer):
            return Correctness(0.0, warnings=("The answer is empty.",))
        state = asked | {"response": without_tables(answer) if isinstance(answer, str) else answer}
        (whole,) = yield from chances([noul(_KEY, state | {"reference": reference}, _EXPECTED)])
        if whole <= 0.5 or not isinstance(reference, str):
            return Correctness(whole)

        parts = references.parts(reference, prose(asked.get("question")))
        found = yield from chances([noul(_KEY, state, _MENTIONS.format(part)) for part in parts])
        lacking = {part: p for part, p in zip(parts, found, strict=True) if p < LACKING}
        if asked:  # A reference may say more than was asked for.
            needs = yield from chances([noul(_KEY, asked | {"response": part}, _ANSWERS) for part in lacking])
            lacking = {part: p for (part, p), need in zip(lacking.items(), needs, strict=True) if need >= ASKED_FOR}
        return Correctness(min([whole, *lacking.values()]))
