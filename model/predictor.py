"""What every kind of model offers to the code above it. It imports no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Protocol

from schema_head.protocol import Array, QuestionType, Request
from schema_head.render.blocks import Encoded
from schema_head.render.texts import Texts

Pause = Callable[[], None]
Gaze = Callable[[str], float]  # From a passage of the state to how much a question attended to it.

UNCALIBRATED = (
    "This model is uncalibrated, so its probabilities may be far too sure. Fit temperatures with eval-head "
    "--calibrate, and serve them with --temperature-file."
)


def no_pause() -> None:
    """Does nothing. It is the pause where no other request waits for the model."""


@dataclass(frozen=True)
class Info:
    """What a loaded model says of itself."""

    description: str
    release_date: date
    fingerprint: str
    label_scheme: str
    context_length: int
    device: str
    dtype: str
    architectures: Sequence[str] = ()
    attention: str = "none"
    reads_images: bool = False
    temperatures: Mapping[QuestionType, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # They go with every response.
    uncalibrated: str = ""  # So does this warning, until a temperature file is given.
    questions: dict[str, Any] = field(default_factory=dict)  # All that it answers, if it does not answer any.
    sizes: Mapping[str, Any] = field(default_factory=dict)  # Of its network.
    texts: Texts | None = None  # By which it is told what its vocabulary cannot read. None where that reads all.

    @property
    def trial_questions(self) -> dict[str, Any]:
        return self.questions or {"q": {"type": "noul"}}


@dataclass(frozen=True)
class Told:
    """What another server said beside its answers to one request."""

    identity: dict[str, Any]  # Of the model that answered, which may have changed since the start.
    fingerprint: str  # Ours, of that model.
    trained: bool  # It was trained on the state.
    unescalated: bool  # That server's own second model failed.


@dataclass(frozen=True)
class Remarks:
    """What a model finds out about a request while it answers."""

    scope_scores: Mapping[int, float] = field(default_factory=dict)  # By the question's place. Above 1 is out of scope.
    warnings: Sequence[str] = ()
    input_tokens: int | None = None  # If those of the encoded request were an estimate.
    told: Told | None = None
    gazes: Sequence[Gaze] = ()  # For each question, if the request is `watched`.


@dataclass(frozen=True)
class Logits:
    by_request: dict[Encoded, list[Array]]  # For each question, [rotations, options] in canonical order.
    prefill_ms: float
    head_ms: float
    remarks: Mapping[Encoded, Remarks] = field(default_factory=dict)

    def about(self, encoded: Encoded) -> Remarks:
        return self.remarks.get(encoded, Remarks())

    def input_tokens(self, encoded: Encoded) -> int:
        return self.about(encoded).input_tokens or encoded.input_tokens


class Predictor(Protocol):
    """A loaded model, whatever runs it. It may be called from several threads."""

    @property
    def info(self) -> Info: ...

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        """Prepares a request. It refuses what the model cannot read, and input of over `max_work` tokens."""

    def cost(self, batch: Sequence[Encoded]) -> int:
        """The tokens that `logits` computes, padding included."""

    def logits(self, batch: Sequence[Encoded], *, pause: Pause = no_pause) -> Logits:
        """Answers a batch. Long work calls `pause` now and then, which may raise, or run other requests."""
