"""Typed questions in, a probability for every option out.

    model = schema_head.load("large")
    result = model.predict(texts, questions)

The names in `__all__` are the public API. Every other name, and every module below this one, is internal.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from schema_head.api.grader import Grader as Grader
    from schema_head.api.model import Model as Model
    from schema_head.api.model import load as load
    from schema_head.api.predictions import Prediction as Prediction
    from schema_head.api.predictions import Predictions as Predictions
    from schema_head.grading.base import Verdict as Verdict
    from schema_head.grading.correctness import Correctness as Correctness
    from schema_head.grading.faithfulness import Claim as Claim
    from schema_head.grading.faithfulness import Faithfulness as Faithfulness
    from schema_head.grading.preference import Preference as Preference
    from schema_head.grading.relevance import Chunk as Chunk
    from schema_head.grading.relevance import ContextRelevance as ContextRelevance
    from schema_head.grading.rubric import Rating as Rating
    from schema_head.protocol.answers import ChoiceAnswer as ChoiceAnswer
    from schema_head.protocol.answers import Evidence as Evidence
    from schema_head.protocol.answers import NoulAnswer as NoulAnswer
    from schema_head.protocol.answers import ScoreAnswer as ScoreAnswer
    from schema_head.protocol.errors import RequestError as RequestError
    from schema_head.scoring.loading import load_scorer as load_scorer
    from schema_head.scoring.scorer import HeadScorer as HeadScorer

# A checkout made without symbolic links, as on Windows, has the folders one level up.
if not Path(__file__).with_name("model").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

_HOMES = {
    "load": "api.model",
    "Model": "api.model",
    "Predictions": "api.predictions",
    "Prediction": "api.predictions",
    "ChoiceAnswer": "protocol.answers",
    "NoulAnswer": "protocol.answers",
    "ScoreAnswer": "protocol.answers",
    "Grader": "api.grader",
    "Faithfulness": "grading.faithfulness",
    "Claim": "grading.faithfulness",
    "Correctness": "grading.correctness",
    "ContextRelevance": "grading.relevance",
    "Chunk": "grading.relevance",
    "Verdict": "grading.base",
    "Preference": "grading.preference",
    "Rating": "grading.rubric",
    "Evidence": "protocol.answers",
    "RequestError": "protocol.errors",
    "load_scorer": "scoring.loading",
    "HeadScorer": "scoring.scorer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the commands parse their flags, and a server's clients run, without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
