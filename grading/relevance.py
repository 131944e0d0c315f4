"""Whether the retrieved context holds an answer to the question, and whether the answer addresses it."""

from dataclasses import dataclass
from typing import Any, ClassVar

from schema_head.grading.base import (
    Asking,
    BaseGrader,
    Lesson,
    Row,
    Verdict,
    calibrated,
    chances,
    choice,
    is_empty,
    noul,
)
from schema_head.grading.contexts import chunks
from schema_head.grading.conversations import asking
from schema_head.grading.thoughts import final
from schema_head.protocol import RequestError, Text
from schema_head.render.prose import prose
from schema_head.scoring.outcomes import Body

MOST_CHUNKS = 1000

# `even` and `power` of `calibrated`, fitted for `large` as docs/grading.md says.
HOLDS_FIT, ADDRESSES_FIT = (0.38, 0.9), (0.5, 2.1)

_TELLS = {"yes": "The text says", "unknown": "Not mentioned"}
_ADDRESSES = "Does the response answer the question?"


@dataclass(frozen=True)
class Chunk:
    """A retrieved passage, and the probability that it holds an answer."""

    text: str
    probability: float

    @property
    def relevant(self) -> bool:
        return self.probability > 0.5


@dataclass(frozen=True)
class ContextRelevance(Verdict):
    chunks: tuple[Chunk, ...]

    @property
    def relevant_share(self) -> float:
        return sum(chunk.relevant for chunk in self.chunks) / len(self.chunks) if self.chunks else 0.0


class ContextRelevanceGrader(BaseGrader[ContextRelevance]):
    needed, optional = ("question", "context"), ()
    vital = needed
    version = 2
    question: ClassVar[dict[str, Any]] = {
        "context_relevant": {"type": "noul", "instructions": "Does the context answer the question?"}
    }

    def grade(self, row: Row) -> Asking[ContextRelevance]:
        """Asks about each chunk alone. The context is as likely to hold an answer as its best chunk."""
        asked, context = _asked(row), chunks(row["context"])
        own = context if isinstance(context, list) else [context]
        if len(own) > MOST_CHUNKS:
            message = f"The context has {len(own)} chunks, and the limit is {MOST_CHUNKS}."
            raise RequestError("too_long", message, "context")
        if is_empty(context):
            return ContextRelevance(0.0, (), warnings=("The context is empty.",))
        bodies = [holds(chunk, asked) for chunk in own if not is_empty(chunk)]
        found = (calibrated(p, *HOLDS_FIT) for p in (yield from chances(bodies)))
        judged = tuple(Chunk(prose(chunk), 0.0 if is_empty(chunk) else next(found)) for chunk in own)
        return ContextRelevance(max(chunk.probability for chunk in judged), judged)

    def teach(self, row: Row, label: str) -> Asking[list[Lesson]]:
        """A context without an answer has none in any chunk. Otherwise it is taken to be in the likeliest."""
        lessons = yield from super().teach(row, "yes" if label == "true" else "unknown")
        if label == "false" or len(lessons) < 2:
            return lessons
        found = yield from chances([body for body, _ in lessons])
        return [lessons[found.index(max(found))]]

    def answer(self, result: ContextRelevance) -> dict[str, Any]:
        each = [chunk.probability for chunk in result.chunks]
        return {"noul": result.probability, "x_relevant_share": result.relevant_share, "x_chunks": each}


class AnswerRelevanceGrader(BaseGrader[Verdict]):
    needed, optional = ("question", "answer"), ()
    vital = ("question",)
    version = 2
    question: ClassVar[dict[str, Any]] = {"answer_relevant": {"type": "noul", "instructions": _ADDRESSES}}

    def grade(self, row: Row) -> Asking[Verdict]:
        asked = _asked(row)
        if is_empty(answer := final(row["answer"])):
            return Verdict(0.0, warnings=("The answer is empty.",))
        (p,) = yield from chances([noul("addresses", asked | {"response": answer}, _ADDRESSES)])
        return Verdict(calibrated(p, *ADDRESSES_FIT))


def holds(chunk: Text, asked: Row) -> Body:
    """The request about one chunk. `asked` holds the question, after any earlier ones."""
    return choice("holds", chunk, f"{' '.join(map(prose, asked.values()))} Does the text tell us?", _TELLS)


def _asked(row: Row) -> dict[str, Text]:
    if is_empty(row["question"]):
        raise RequestError("invalid_request", "The question is empty, so nothing can answer it.", "question")
    return asking(row["question"])
