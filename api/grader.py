"""Grades a language model's outputs, with a model in this process or behind a URL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from schema_head.api.model import Model
from schema_head.api.values import plain
from schema_head.protocol import RequestError
from schema_head.scoring import graders
from schema_head.scoring.graders import AnyGrader, Correctness, Faithfulness, Preference, Rating, Row
from schema_head.scoring.outcomes import Reply, in_order


class Grader:
    """It may be called from several threads. A row that the model refuses raises RequestError."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"Grader takes what schema_head.load returns, not a {type(model).__name__}.")
        self._model = model

    def faithfulness(
        self, *, answer: str, context: str | Sequence[str], question: str = "", evidence: bool = True
    ) -> Faithfulness:
        """Whether the context supports every sentence of the answer. `evidence` takes up to three times as long."""
        grader, row = graders.FaithfulnessGrader(), _row(answer=answer, context=context, question=question)
        try:
            return grader.result(row, self._ask(grader, row, {"options": {"evidence": True}} if evidence else {}))
        except RequestError as error:
            if not evidence:
                raise
            # Other makers' servers do not know the option.
            result = grader.result(row, self._ask(grader, row))
            return replace(result, warnings=(*result.warnings, f"There is no evidence. {error}"))

    def correctness(self, *, answer: str, reference: str, question: str = "") -> Correctness:
        """Whether the answer says what the reference does."""
        grader, row = graders.CorrectnessGrader(), _row(answer=answer, reference=reference, question=question)
        return grader.result(row, self._ask(grader, row))

    def preference(self, *, question: str, response_a: str, response_b: str, reference: str = "") -> Preference:
        """Which response is better. It is asked in both orders, so swapping them swaps the verdict."""
        row = _row(question=question, response_a=response_a, response_b=response_b, reference=reference)
        grader = graders.PreferenceGrader()
        return grader.result(row, self._ask(grader, row))

    def rubric(
        self, *, answer: str, instructions: str, levels: Sequence[str], question: str = "", reference: str = ""
    ) -> Rating:
        """Which of the levels, given from the lowest, describes the answer."""
        asked = {"type": "score", "instructions": instructions, "criteria": plain(levels, ("levels",))}
        grader, row = (
            graders.RubricGrader({"rating": asked}),
            _row(answer=answer, question=question, reference=reference),
        )
        return grader.result(row, self._ask(grader, row))

    def _ask(self, grader: AnyGrader, row: Row, more: Mapping[str, Any] | None = None) -> list[Reply]:
        return in_order(self._model._answerer.outcomes({**body, **(more or {})} for body in grader.requests(row)))


def _row(**fields: object) -> Row:
    """A number is read as its text."""
    values = {name: plain(value, (name,)) for name, value in fields.items()}
    return {name: str(value) if isinstance(value, int | float) else value for name, value in values.items()}
