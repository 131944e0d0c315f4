"""The responses, as pydantic models. They describe the wire for /openapi.json; the tests hold real answers to them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from render.request import QuestionType, Text

Probability = Annotated[float, Field(ge=0, le=1)]


class _Answer(BaseModel):
    logprobs: list[dict[str, float]] | None = Field(None, description="For each rotation, before any temperature.")


class NoulAnswer(_Answer):
    type: Literal["noul"]
    noul: Probability = Field(description="The probability of true.")


class _Distribution(_Answer):
    probabilities: dict[str, Probability]
    confidence: Probability = Field(description="How peaked the probabilities are; not the chance of being right.")


class ChoiceAnswer(_Distribution):
    type: Literal["choice"]
    choice: str


class ScoreAnswer(_Distribution):
    type: Literal["score"]
    score: NonNegativeFloat = Field(description="The expected index of the level.")
    legend: dict[str, Text]


class Usage(BaseModel):
    input_tokens: PositiveInt
    output_tokens: Literal[0]
    input_tokens_details: dict[Literal["image_tokens"], PositiveInt] | None = None


class _Marked(BaseModel):
    x_fingerprint: str = Field(description="A hash of the model. When it changes, find your thresholds again.")
    x_warnings: list[str]


class Metadata(_Marked):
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
    batch_requests: PositiveInt


class Response(BaseModel):
    model: str
    answers: dict[str, Annotated[ChoiceAnswer | NoulAnswer | ScoreAnswer, Field(discriminator="type")]]
    usage: Usage
    metadata: Metadata


class PredicateDecision(BaseModel):
    type: Literal["predicate"]
    name: str | None
    probability: Probability


class ValueProbability(BaseModel):
    value: str | bool
    probability: Probability


class ChoiceDecision(BaseModel):
    type: Literal["choice"]
    name: str | None
    choice: str | bool
    confidence: Probability
    probabilities: list[ValueProbability]


class LevelProbability(BaseModel):
    value: NonNegativeInt
    label: str
    probability: Probability


class ScoreDecision(BaseModel):
    type: Literal["score"]
    name: str | None
    score: NonNegativeFloat
    confidence: Probability
    probabilities: list[LevelProbability]


class DecisionUsage(BaseModel):
    input_tokens: PositiveInt
    output_tokens: Literal[0]
    total_tokens: PositiveInt
    input_tokens_details: dict[Literal["cached_tokens", "cache_write_tokens"], NonNegativeInt]
    output_tokens_details: dict[Literal["reasoning_tokens"], Literal[0]]


class DecisionResponse(_Marked):
    model: str
    answers: list[Annotated[PredicateDecision | ChoiceDecision | ScoreDecision, Field(discriminator="type")]]
    usage: DecisionUsage


class ErrorSummary(BaseModel):
    code: str
    message: str
    field: str | None = Field(description="The dotted path at fault.")
    type: str


class Error(BaseModel):
    error: ErrorSummary
    detail: list[dict[str, Any]] | dict[str, str] = Field(description="The same, as TypeSafe's hosted API words it.")


class Health(BaseModel):
    status: Literal["ok"]


class ModelList(BaseModel):
    models: list[dict[Literal["name", "description", "release_date"], str]]
    object: Literal["list"]
    data: list[dict[Literal["id", "object", "owned_by", "label_scheme"], str]]
