"""The response. Answers are built as these types, and /openapi.json describes them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from schema_head.protocol.limits import Text


def _if_given(description: str) -> Any:
    """A field that is left out of the JSON while it is None."""
    return Field(description=description, exclude_if=lambda value: value is None)


QuestionType = Literal["choice", "noul", "score"]
Probability = Annotated[float, Field(ge=0, le=1)]
Confidence = Annotated[
    Probability, Field(description="How peaked the probabilities are; not the chance of being right.")
]
Logprobs = Annotated[list[dict[str, float]] | None, Field(description="For each rotation, before any temperature.")]
Answerer = Annotated[str | None, _if_given("The model that gave this answer, on a server that escalates.")]
OutOfScope = Annotated[bool | None, _if_given("From a fixed-label model: the text is unlike its rows.")]
ScopeScore = Annotated[float | None, _if_given("How unlike them it is. Above 1 it is out of scope.")]
Fingerprint = Annotated[
    str, Field(description="A hash of the model's weights and wording. When it changes, find your thresholds again.")
]
SCOPE_FIELDS = {"x_out_of_scope", "x_out_of_scope_score"}


class _Part(BaseModel, frozen=True, defer_build=True):
    """Its checks are built on first use, which a client that only passes responses on never makes."""


class Evidence(_Part, frozen=True):
    """A passage of the state. Its text is the characters from `start` up to `end`, of the string at `path`."""

    text: str
    start: NonNegativeInt
    end: PositiveInt
    weight: Probability = Field(description="How far it moves the probability of the answer.")
    path: list[str | int] | None = Field(default=None, description="Keys and indices, if the state is JSON.")


Passages = Annotated[list[Evidence] | None, _if_given("With the option evidence: the most decisive first.")]


class ChoiceAnswer(_Part, frozen=True):
    type: Literal["choice"]
    choice: str
    probabilities: dict[str, Probability]
    confidence: Confidence
    logprobs: Logprobs = None
    x_model: Answerer = None
    x_evidence: Passages = None
    x_out_of_scope: OutOfScope = None
    x_out_of_scope_score: ScopeScore = None


class NoulAnswer(_Part, frozen=True):
    type: Literal["noul"]
    noul: Probability = Field(description="The probability of true.")
    logprobs: Logprobs = None
    x_model: Answerer = None
    x_evidence: Passages = None


class ScoreAnswer(_Part, frozen=True):
    type: Literal["score"]
    score: NonNegativeFloat = Field(description="The expected index of the level.")
    legend: dict[str, Text]
    probabilities: dict[str, Probability]
    confidence: Confidence
    logprobs: Logprobs = None
    x_model: Answerer = None
    x_evidence: Passages = None


Answer = Annotated[ChoiceAnswer | NoulAnswer | ScoreAnswer, Field(discriminator="type")]


class Usage(_Part, frozen=True):
    input_tokens: PositiveInt
    output_tokens: Literal[0]
    input_tokens_details: dict[Literal["image_tokens"], PositiveInt] | None = None


class Metadata(_Part, frozen=True):
    confidence_method: str
    temperature: PositiveFloat
    temperature_by_type: dict[QuestionType, PositiveFloat] | None = None
    evaluations: PositiveInt
    prefills: PositiveInt
    service_max_concurrency: PositiveInt
    label_scheme: str
    cached_tokens: NonNegativeInt
    prefill_ms: NonNegativeFloat
    head_ms: NonNegativeFloat
    adapter_elapsed_ms: NonNegativeFloat
    x_fingerprint: Fingerprint
    x_dtype: str | None = Field(default=None, description="The precision in which the model ran.")
    x_trained: Literal[True] | None = Field(
        default=None, description="If a model that answers was trained on the state."
    )
    x_escalation: dict[str, Any] | None = Field(
        default=None, description="On a server that escalates: below what, and to which model."
    )
    x_routed_from: str | None = Field(default=None, description="The first model, if it could not read the request.")
    x_warnings: list[str]
    batch_requests: PositiveInt


class Response(_Part, frozen=True):
    model: str
    answers: dict[str, Answer]
    usage: Usage
    metadata: Metadata

    def wire(self, *, http: bool = False) -> dict[str, Any]:
        """The response as JSON values. Only over `http` does it have `batch_requests`."""
        return self.model_dump(exclude_none=True, exclude=None if http else {"metadata": {"batch_requests"}})
