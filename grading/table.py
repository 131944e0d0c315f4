"""The graders, by the name that `Grader`'s methods and `eval-head --grader` share."""

from typing import Any

from schema_head.grading.base import BaseGrader
from schema_head.grading.correctness import CorrectnessGrader
from schema_head.grading.faithfulness import FaithfulnessGrader
from schema_head.grading.preference import PreferenceGrader
from schema_head.grading.refusal import RefusalGrader
from schema_head.grading.relevance import AnswerRelevanceGrader, ContextRelevanceGrader
from schema_head.grading.rubric import RubricGrader

GRADERS: dict[str, type[BaseGrader[Any]]] = {
    "faithfulness": FaithfulnessGrader,
    "correctness": CorrectnessGrader,
    "context_relevance": ContextRelevanceGrader,
    "answer_relevance": AnswerRelevanceGrader,
    "refusal": RefusalGrader,
    "preference": PreferenceGrader,
    "rubric": RubricGrader,
}
