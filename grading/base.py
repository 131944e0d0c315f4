"""What a grader is, and how several rows are graded together.

Like a strategy, a grader never waits. It yields requests, is sent their replies, and returns its result.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

from schema_head.model.releases import DEFAULT_MODEL
from schema_head.model.settings import Bundled
from schema_head.protocol import RequestError, Text, parse_questions
from schema_head.scoring.outcomes import Answerer, Body, Reply, warnings_of

Row = Mapping[str, Text]  # By field. An optional field may be absent.

_log = logging.getLogger("schema_head")


@dataclass(frozen=True, kw_only=True)
class Result:
    warnings: tuple[str, ...] = ()
    model: str | None = None  # That which answered. None if no model was needed.


@dataclass(frozen=True)
class Verdict(Result):
    """A result that passes or fails. It is true if it passes, so that `assert result` means what it says."""

    probability: float  # Of passing.

    @property
    def passed(self) -> bool:
        return self.probability > 0.5

    def __bool__(self) -> bool:
        return self.passed


R = TypeVar("R", bound=Result)
T = TypeVar("T")
Asking = Generator[list[Body], list[Reply], T]
Lesson = tuple[Body, dict[str, str]]  # A request to train on, and the right option of some of its questions.


class BaseGrader(ABC, Generic[R]):
    needed: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]
    vital: ClassVar[tuple[str, ...]] = ()  # A table's row is skipped if one is blank. A blank answer is graded.
    takes_question: ClassVar[bool] = False  # Whether the user words its question, in place of `question`.
    best_model: ClassVar[str] = DEFAULT_MODEL  # Of the bundled ones, as docs/grading.md measures them.
    gives_evidence: ClassVar[bool] = False  # Whether its result has a place for what the `evidence` option finds.
    version: ClassVar[int] = 1  # It rises when verdicts change, and a stored run's rows are then graded again.
    question: ClassVar[dict[str, Any]]  # What the verdict answers, by the name of its gold column.

    def __init__(self, questions: Mapping[str, Any] | None = None) -> None:
        self.questions = dict(questions or self.question)

    @property
    def key(self) -> str:
        return next(iter(self.questions))

    @property
    def can_pass(self) -> bool:
        """Whether its verdict is a pass or a fail: true or false to its question."""
        return bool(self.questions[self.key]["type"] == "noul")

    @property
    def fields(self) -> Sequence[str]:
        return *self.needed, *self.optional

    def lacks(self, row: Row) -> str | None:
        """The field, if any, for want of which a table's row is skipped."""
        return next((name for name in self.needed if name not in row or (name in self.vital and row[name] == "")), None)

    def default_model(self) -> Bundled:
        """The bundled model to grade with when the user names none. It logs the choice."""
        _log.warning("Grading with %s, the bundled model that measures best at this job.", self.best_model)
        return Bundled(self.best_model)

    @abstractmethod
    def grade(self, row: Row) -> Asking[R]: ...

    def answer(self, result: R) -> dict[str, Any]:
        """The result as an answer to `questions`, without its type."""
        assert isinstance(result, Verdict)
        return {"noul": result.probability}

    def teach(self, row: Row, label: str) -> Asking[list[Lesson]]:
        """What a model should learn from a row whose right verdict is the option `label`. It may ask the model first.

        By default, each question of the first requests has that answer.
        """
        yield from ()
        return [(body, dict.fromkeys(body["questions"], label)) for body in next(self.grade(row), [])]


def graded(
    grader: BaseGrader[R], rows: Sequence[Mapping[str, Any]], answerer: Answerer, options: Body
) -> Iterator[tuple[int, R | RequestError, list[Reply]]]:
    """Grades the rows, whose requests are answered together. Yields each one's index, result and replies."""
    running = [grader.grade({field: _as_text(value) for field, value in row.items()}) for row in rows]
    for index, result, replies in together(running, answerer, options):
        yield index, result if isinstance(result, RequestError) else signed(result, replies), replies


def together(
    running: Sequence[Asking[T]], answerer: Answerer, options: Body
) -> Iterator[tuple[int, T | RequestError, list[Reply]]]:
    """Runs generators side by side, and answers each round of their requests in one batch."""
    heard: list[list[Reply]] = [[] for _ in running]
    due: dict[int, Any] = dict.fromkeys(range(len(running)))
    while due:
        asked = {}
        for index, replies in due.items():
            try:
                asked[index] = running[index].send(replies)
            except StopIteration as finished:
                yield index, finished.value, heard[index]
            except RequestError as error:
                yield index, error, heard[index]
        bodies = [one | {"options": options} if options else one for own in asked.values() for one in own]
        found = dict(answerer(bodies) if bodies else ())
        ordered, due = map(found.pop, range(len(found))), {}
        for index, own in asked.items():
            outcomes = list(islice(ordered, len(own)))
            if errors := [one for one in outcomes if isinstance(one, RequestError)]:
                yield index, errors[0], heard[index]
            else:
                due[index] = outcomes
                heard[index] += due[index]


def _as_text(value: Text | float) -> Text:
    return str(value) if isinstance(value, int | float) else value


def signed(result: R, replies: Sequence[Reply]) -> R:
    """The result, with the replies' warnings and the name of their model."""
    warnings = dict.fromkeys([*result.warnings, *(one for reply in replies for one in warnings_of(reply.response))])
    return replace(result, warnings=tuple(warnings), model=replies[0].response.get("model") if replies else None)


def noul(key: str, state: Text, instructions: str) -> Body:
    return {"state": state, "questions": {key: {"type": "noul", "instructions": instructions}}}


def choice(key: str, state: Text, instructions: str, options: Mapping[str, str]) -> Body:
    question = {"type": "choice", "instructions": instructions, "criteria": dict(options)}
    return {"state": state, "questions": {key: question}}


def calibrated(p: float, even: float, power: float = 1.0) -> float:
    """A model's probability, moved so that `even` becomes a half, with its odds then raised to `power`."""
    for_it, against = (p * (1 - even)) ** power, ((1 - p) * even) ** power
    return float(for_it / (for_it + against))


def shares(body: Body, reply: Reply, key: str | None = None) -> list[float]:
    """The probabilities for one of a request's questions, by default the first. For a noul, true comes first."""
    key = key or next(iter(body["questions"]))
    (question,) = parse_questions({key: body["questions"][key]}).values()
    return reply.distribution(key, question, list(question.options))


def chances(bodies: list[Body]) -> Asking[list[float]]:
    """Asks each request, and returns the probability of its first option."""
    replies = yield bodies
    return [shares(body, reply)[0] for body, reply in zip(bodies, replies, strict=True)]


def opposite(label: str) -> str:
    return "false" if label == "true" else "true"


def is_empty(value: Text) -> bool:
    if isinstance(value, list):
        return all(map(is_empty, value))
    return not (value.strip() if isinstance(value, str) else value)


def given(row: Row, *names: str) -> dict[str, Text]:
    return {name: row[name] for name in names if not is_empty(row.get(name))}
