"""What becomes of each of many requests, whether a model in this process or a server answers them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from schema_head.protocol import Answer, Question, RequestError, Response
from schema_head.protocol.replies import distribution
from schema_head.protocol.replies import warnings_of as warnings_of

Body = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    response: dict[str, Any]  # As it came, since another server's may have other fields.
    latency_ms: float

    def distribution(self, key: str, question: Question, names: Sequence[str]) -> list[float]:
        return distribution(self.response, key, question, names)


Outcome = Reply | RequestError  # An error here is one request's own. Anything worse raises.
Answerer = Callable[[Iterable[Body]], Iterable[tuple[int, Outcome]]]


def in_order(outcomes: Iterable[tuple[int, Outcome]]) -> list[Reply]:
    """Collects the replies in the order of their requests, or raises the first error that becomes known."""
    replies = {}
    for index, outcome in outcomes:
        if isinstance(outcome, RequestError):
            raise outcome
        replies[index] = outcome
    return [replies[index] for index in range(len(replies))]


def amended(first: Response, answers: Mapping[str, Answer], tokens: int, warnings: list[str]) -> Response:
    """The response with other answers, and with the tokens and warnings of a further step added."""
    usage = first.usage.model_copy(update={"input_tokens": first.usage.input_tokens + tokens})
    metadata = first.metadata.model_copy(update={"x_warnings": first.metadata.x_warnings + warnings})
    return first.model_copy(update={"answers": answers, "usage": usage, "metadata": metadata})
