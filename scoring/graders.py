"""The graders: the requests that each makes of a row, and its verdict from their replies.

`python -m benchmarks.graders` measures them. docs/grading.md says how their wording was chosen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import TypeAdapter, ValidationError

from schema_head.protocol import RequestError, Text, parse_request
from schema_head.protocol.answers import Evidence
from schema_head.render.excerpts import sentences
from schema_head.render.prose import prose
from schema_head.scoring.outcomes import Body, Reply, warnings_of

Row = Mapping[str, Text]  # By field. An optional field may be absent.

FRAGMENT_WORDS = 5  # So short a sentence claims something only together with its question.
SUPPORTED = "Is the answer fully backed by the context?"
CORRECT = "Does the response give the expected answer?"
BETTER = "Which response is better?"

_EVIDENCE = TypeAdapter(tuple[Evidence, ...])


@dataclass(frozen=True)
class Claim:
    """One sentence of an answer, and the probability that the context supports it."""

    text: str
    probability: float
    evidence: tuple[Evidence, ...] = ()  # Passages of the context, for a supported one.

    @property
    def supported(self) -> bool:
        return self.probability > 0.5


@dataclass(frozen=True)
class Faithfulness:
    probability: float  # That of the least supported sentence.
    claims: tuple[Claim, ...]
    warnings: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.probability > 0.5

    @property
    def unsupported(self) -> list[str]:
        return [claim.text for claim in self.claims if not claim.supported]


@dataclass(frozen=True)
class Correctness:
    probability: float
    warnings: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.probability > 0.5


@dataclass(frozen=True)
class Preference:
    probabilities: dict[str, float]  # That `a` is the better, and that `b` is.
    warnings: tuple[str, ...] = ()

    @property
    def winner(self) -> Literal["a", "b"] | None:
        """None for a tie."""
        a, b = self.probabilities.values()
        return None if a == b else "a" if a > b else "b"


@dataclass(frozen=True)
class Rating:
    probabilities: tuple[float, ...]  # Of each level, from the lowest.
    warnings: tuple[str, ...] = ()

    @property
    def level(self) -> int:
        return self.probabilities.index(max(self.probabilities))

    @property
    def score(self) -> float:
        """The expected level."""
        return sum(level * share for level, share in enumerate(self.probabilities))


class FaithfulnessGrader:
    needed, optional = ("context", "answer"), ("question",)
    questions: ClassVar[dict[str, Any]] = {"faithful": {"type": "noul", "instructions": SUPPORTED}}

    def requests(self, row: Row) -> list[Body]:
        claims = [] if _is_empty(row["context"]) else _claims(row["answer"])
        asked = (_given(row, "question") if len(one.split()) <= FRAGMENT_WORDS else {} for one in claims)
        states = ({"context": row["context"], "answer": one, **more} for one, more in zip(claims, asked, strict=True))
        return [{"state": state, "questions": self.questions} for state in states]

    def result(self, row: Row, replies: Sequence[Reply]) -> Faithfulness:
        if not replies:
            empty = "context" if (texts := _claims(row["answer"])) else "answer"
            return Faithfulness(0.0, tuple(Claim(text, 0.0) for text in texts), (f"The {empty} is empty.",))
        claims = []
        for text, reply in zip(_claims(row["answer"]), replies, strict=True):
            p = _shares(reply, "faithful", self.questions["faithful"])[0]
            claims.append(Claim(text, p, _in_context(reply) if p > 0.5 else ()))
        return Faithfulness(min(claim.probability for claim in claims), tuple(claims), _warnings(replies))


class CorrectnessGrader:
    needed, optional = ("reference", "answer"), ("question",)
    questions: ClassVar[dict[str, Any]] = {"correct": {"type": "noul", "instructions": CORRECT}}

    def requests(self, row: Row) -> list[Body]:
        if _is_empty(row["reference"]):
            raise RequestError("invalid_request", "The reference is empty, so nothing can match it.", "reference")
        state = _given(row, "question", "reference") | {"response": row["answer"]}
        return [] if _is_empty(row["answer"]) else [{"state": state, "questions": self.questions}]

    def result(self, row: Row, replies: Sequence[Reply]) -> Correctness:
        if not replies:
            return Correctness(0.0, ("The answer is empty.",))
        return Correctness(_shares(replies[0], "correct", self.questions["correct"])[0], _warnings(replies))


class PreferenceGrader:
    needed, optional = ("question", "response_a", "response_b"), ("reference",)
    questions: ClassVar[dict[str, Any]] = {
        "better": {"type": "choice", "instructions": BETTER, "criteria": {"a": None, "b": None}}
    }
    _asked: ClassVar[dict[str, Any]] = questions["better"] | {"criteria": {"A": None, "B": None}}

    def requests(self, row: Row) -> list[Body]:
        """The same two requests, in the same order, whichever response is given first."""
        first, second = sorted((row["response_a"], row["response_b"]), key=ascii)
        if first == second or _is_empty(first) or _is_empty(second):
            return []
        shared, orders = _given(row, "question", "reference"), ((first, second), (second, first))
        states = (shared | {"response_a": a, "response_b": b} for a, b in orders)
        return [{"state": state, "questions": {"better": self._asked}} for state in states]

    def result(self, row: Row, replies: Sequence[Reply]) -> Preference:
        a, b = row["response_a"], row["response_b"]
        if replies:
            first, second = (_shares(reply, "better", self._asked)[0] for reply in replies)
            lead, warnings = first - second if ascii(a) < ascii(b) else second - first, _warnings(replies)
        else:
            lead = _is_empty(b) - _is_empty(a)
            warnings = ("A response is empty.",) if lead else ("The responses are the same.",)
        return Preference({"a": (1 + lead) / 2, "b": (1 - lead) / 2}, warnings)


class RubricGrader:
    needed, optional = ("answer",), ("question", "reference")

    def __init__(self, questions: Mapping[str, Any]) -> None:
        parsed = parse_request({"state": "", "questions": dict(questions)}).questions
        if [question.type for question in parsed.values()] != ["score"]:
            raise RequestError("invalid_request", "A rubric is one question of the type score.", "questions")
        self.questions = dict(questions)

    def requests(self, row: Row) -> list[Body]:
        state = _given(row, "question", "reference") | {"answer": row["answer"]}
        return [] if _is_empty(row["answer"]) else [{"state": state, "questions": self.questions}]

    def result(self, row: Row, replies: Sequence[Reply]) -> Rating:
        ((key, question),) = self.questions.items()
        if not replies:
            return Rating((1.0, *[0.0] * (len(question["criteria"]) - 1)), ("The answer is empty.",))
        return Rating(tuple(_shares(replies[0], key, question)), _warnings(replies))


AnyGrader = FaithfulnessGrader | CorrectnessGrader | PreferenceGrader | RubricGrader


def _claims(answer: Text) -> list[str]:
    """A list's bullet or number, or a rule, claims nothing."""
    text = prose(answer, 2)
    found = [text[span.start : span.stop] for span in sentences(text)]
    return [one for one in found if any(map(str.isalpha, one))] or [one for one in found if any(map(str.isalnum, one))]


def _is_empty(value: Text) -> bool:
    if isinstance(value, list):
        return all(map(_is_empty, value))
    return not (value.strip() if isinstance(value, str) else value)


def _given(row: Row, *names: str) -> dict[str, Text]:
    return {name: row[name] for name in names if not _is_empty(row.get(name))}


def _shares(reply: Reply, key: str, asked: Mapping[str, Any]) -> list[float]:
    question = parse_request({"state": "", "questions": {key: asked}}).questions[key]
    return reply.distribution(key, question, list(question.options))


def _in_context(reply: Reply) -> tuple[Evidence, ...]:
    """The evidence, with paths that begin at the context."""
    try:
        found = _EVIDENCE.validate_python(reply.response["answers"]["faithful"].get("x_evidence") or ())
    except ValidationError:
        raise RequestError("bad_response", "The server's x_evidence is malformed.") from None
    own = ((one, one.path[1:]) for one in found if one.path and one.path[0] == "context")
    return tuple(one.model_copy(update={"path": path or None}) for one, path in own)


def _warnings(replies: Sequence[Reply]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(warning for reply in replies for warning in warnings_of(reply.response)))
