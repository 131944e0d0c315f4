"""The steps from a request to its response, apart from who runs them.

A strategy yields a plan for each pass that it needs, on any of the models, is sent that pass's logits, and returns
the response. It never waits, so the library can run many in batches and the server can queue each pass.

A strategy that already has an answer may yield a spare plan. If that fails or is late, the error is raised inside
the strategy.
"""

from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from schema_head.model.predictor import Logits
from schema_head.protocol import Request, RequestError, Response
from schema_head.render.blocks import Encoded, distinct_blocks, token_count
from schema_head.scoring.served import ServedModel

# Effort is in tokens of a short text. A token that attends to this many others costs about two.
ATTENDED_TOKENS = 4096
NODE_EFFORT, REQUEST_EFFORT = 0.05, 16


@dataclass(frozen=True, eq=False)
class Plan:
    """One pass: a valid request, encoded for the model that reads it."""

    request: Request
    model: ServedModel
    encoded: Encoded
    tokens: int  # To be computed, before any padding.
    effort: float  # From which the server estimates its time.
    started: float
    escalates: bool = False  # It asks a second model.
    routed_from: str | None = None  # The model that it stands in for, which cannot read the request.
    doubts: tuple[str, ...] = ()  # Warnings about the request itself.
    parts: tuple[Encoded, ...] = ()  # If given, these requests about parts of the state are run in place of `encoded`.

    @property
    def spare(self) -> bool:
        return self.escalates or bool(self.parts)

    @property
    def to_run(self) -> tuple[Encoded, ...]:
        return self.parts or (self.encoded,)


Result = Logits | RequestError
Strategy = Generator[Plan, Any, Response]
Step = TypeVar("Step")
End = TypeVar("End")


def advance(strategy: Generator[Step, Any, End], result: object) -> Step | End:
    """Sends a strategy or a grader its last step's result, and returns its next step. A refusal raises RequestError."""
    try:
        return strategy.throw(result) if isinstance(result, RequestError) else strategy.send(result)
    except StopIteration as finished:
        return cast(End, finished.value)


def effort(encoded: Encoded) -> float:
    """Estimates the work of a request, in tokens of a short text."""
    blocks = distinct_blocks(encoded.prompts)
    tokens = sum(len(block.ids) * (1 + token_count([*block.parents, block]) / ATTENDED_TOKENS) for block in blocks)
    stems = Counter(block.stem for block in blocks if block.stem)
    for stem, uses in stems.items():  # Its lowest layers run once.
        tokens -= (uses - 1) * stem.share * len(stem.ids) * (1 + len(stem.ids) / ATTENDED_TOKENS)
    nodes = sum(1 + len(question.options) for prompt in encoded.prompts for question in prompt.questions)
    return tokens + NODE_EFFORT * nodes + REQUEST_EFFORT
