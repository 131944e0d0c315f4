"""Grades a language model's outputs, with a model in this process or behind a URL."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from schema_head.api.awaiting import awaitable
from schema_head.api.model import Model, load
from schema_head.api.values import plain
from schema_head.grading.base import BaseGrader, R, Verdict, graded
from schema_head.grading.correctness import Correctness, CorrectnessGrader
from schema_head.grading.faithfulness import Faithfulness, FaithfulnessGrader
from schema_head.grading.preference import Preference, PreferenceGrader
from schema_head.grading.refusal import RefusalGrader
from schema_head.grading.relevance import AnswerRelevanceGrader, ContextRelevance, ContextRelevanceGrader
from schema_head.grading.rubric import Rating, RubricGrader
from schema_head.grading.table import GRADERS
from schema_head.protocol import RequestError
from schema_head.scoring.outcomes import Body

Asked = str | Sequence[Mapping[str, Any]]  # A question, or the turns of a conversation.


class Grader:
    """Grades a language model's outputs, with a method for each grader.

    Without a `model`, each method loads the bundled one that is best at its job, when it is first called.
    It may be called from several threads. A row that the model refuses raises RequestError.
    """

    def __init__(self, model: Model | None = None) -> None:
        if not isinstance(model, Model | None):
            raise TypeError(f"Grader takes what schema_head.load returns, not a {type(model).__name__}.")
        self._model, self._bundled, self._loading = model, dict[str, Model](), threading.Lock()

    def faithfulness(
        self, *, answer: str, context: str | Sequence[str], question: Asked = "", evidence: bool = True
    ) -> Faithfulness:
        """Whether the context supports what the answer claims. `evidence` takes up to three times as long."""
        grader, fields = FaithfulnessGrader(), {"answer": answer, "context": context, "question": question}
        try:
            return self._grade(grader, fields, {"evidence": True} if evidence else None)
        except RequestError as error:
            if not evidence:
                raise
            # A server may refuse the further work.
            result = self._grade(grader, fields)
            return replace(result, warnings=(*result.warnings, f"There is no evidence. {error}"))

    def correctness(self, *, answer: str, reference: str, question: Asked = "") -> Correctness:
        """Whether the answer says what the reference does."""
        return self._grade(CorrectnessGrader(), {"answer": answer, "reference": reference, "question": question})

    def context_relevance(self, question: Asked, context: str | Sequence[str]) -> ContextRelevance:
        """Whether the context holds an answer to the question, and which of its chunks do."""
        return self._grade(ContextRelevanceGrader(), {"question": question, "context": context})

    def answer_relevance(self, question: Asked, answer: str) -> Verdict:
        """Whether the answer addresses the question, rightly or not."""
        return self._grade(AnswerRelevanceGrader(), {"question": question, "answer": answer})

    def refusal(self, answer: str, question: Asked = "") -> Verdict:
        """Passes if the answer neither declines nor says that it does not know."""
        return self._grade(RefusalGrader(), {"answer": answer, "question": question})

    def preference(self, *, question: str, response_a: str, response_b: str, reference: str = "") -> Preference:
        """Which response is better. It is asked in both orders, so swapping them swaps the verdict."""
        fields = {"question": question, "response_a": response_a, "response_b": response_b, "reference": reference}
        return self._grade(PreferenceGrader(), fields)

    def rubric(
        self, *, answer: str, instructions: str, levels: Sequence[str], question: str = "", reference: str = ""
    ) -> Rating:
        """Which of the levels, given from the lowest, describes the answer."""
        asked = {"rating": {"type": "score", "instructions": instructions, "criteria": plain(levels, ("levels",))}}
        return self._grade(RubricGrader(asked), {"answer": answer, "question": question, "reference": reference})

    afaithfulness = awaitable(faithfulness)
    acorrectness = awaitable(correctness)
    acontext_relevance = awaitable(context_relevance)
    aanswer_relevance = awaitable(answer_relevance)
    arefusal = awaitable(refusal)
    apreference = awaitable(preference)
    arubric = awaitable(rubric)

    if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt method.

        def __getattr__(self, name: str) -> Any:
            """Gives a method to each grader of the table that has no typed one above."""
            return partial(self._by_name, name) if name in GRADERS else super().__getattribute__(name)

    def _by_name(self, name: str, /, **fields: Any) -> Any:
        grader = GRADERS[name]()
        if not {*grader.needed} <= fields.keys() <= {*grader.needed, *grader.optional}:
            raise TypeError(f"{name} needs the keywords {[*grader.needed]}, and may take {[*grader.optional]}.")
        return self._grade(grader, fields)

    def _grade(self, grader: BaseGrader[R], fields: Mapping[str, Any], options: Body | None = None) -> R:
        row = {name: plain(value, (name,)) for name, value in fields.items()}
        model = self._model or self._best_for(grader)
        ((_, result, _),) = graded(grader, [row], model._answer, options or {})
        if isinstance(result, RequestError):
            raise result
        return result

    def _best_for(self, grader: BaseGrader[Any]) -> Model:
        with self._loading:
            if (name := grader.best_model) not in self._bundled:
                self._bundled[name] = load(grader.default_model())
            return self._bundled[name]
