"""The bodies that only the server sends, as /openapi.json describes them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from schema_head.protocol import Fingerprint, Probability, Question, Request, Response
from schema_head.protocol.answers import Answerer, OutOfScope, ScopeScore
from schema_head.protocol.limits import MAX_BATCH


class PredicateDecision(BaseModel):
    type: Literal["predicate"]
    name: str | None
    probability: Probability
    x_model: Answerer = None


class ValueProbability(BaseModel):
    value: str | bool
    probability: Probability


class ChoiceDecision(BaseModel):
    type: Literal["choice"]
    name: str | None
    choice: str | bool
    confidence: Probability
    probabilities: list[ValueProbability]
    x_model: Answerer = None
    x_out_of_scope: OutOfScope = None
    x_out_of_scope_score: ScopeScore = None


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
    x_model: Answerer = None


class DecisionUsage(BaseModel):
    input_tokens: PositiveInt
    output_tokens: Literal[0]
    total_tokens: PositiveInt
    input_tokens_details: dict[Literal["cached_tokens", "cache_write_tokens"], NonNegativeInt]
    output_tokens_details: dict[Literal["reasoning_tokens"], Literal[0]]


class DecisionResponse(BaseModel):
    model: str
    answers: list[Annotated[PredicateDecision | ChoiceDecision | ScoreDecision, Field(discriminator="type")]]
    usage: DecisionUsage
    x_fingerprint: Fingerprint
    x_warnings: list[str]


class ErrorSummary(BaseModel):
    code: str
    message: str
    field: str | None = Field(description="The dotted path at fault.")
    type: str
    param: str | None = Field(default=None, description="On /v1/decisions: the same as `field`, by OpenAI's name.")


class Error(BaseModel):
    error: ErrorSummary
    detail: list[dict[str, Any]] | dict[str, str] = Field(description="The same, as TypeSafe's hosted API words it.")


class BatchRequest(BaseModel, extra="forbid"):
    requests: list[Request] = Field(max_length=MAX_BATCH)


class BatchErrorSummary(ErrorSummary):
    status: int = Field(description="That which the request would get alone.")


class BatchError(BaseModel):
    error: BatchErrorSummary


class BatchResponse(BaseModel):
    results: list[Response | BatchError] = Field(description="One for each request, in their order.")


class Health(BaseModel):
    status: Literal["ok"]


class OwnQuestions(BaseModel):
    model: str
    questions: dict[str, Question] = Field(description="Empty for a model that answers any question.")
    x_text_columns: list[str] | None = Field(default=None, description="Of the table that it was trained on.")


class ModelList(BaseModel):
    models: list[dict[Literal["name", "description", "release_date"], str]]
    object: Literal["list"]
    data: list[dict[Literal["id", "object", "owned_by", "label_scheme"], str]]
