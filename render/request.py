"""The request schema. Every question type reduces to a list of named options."""

import math
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, field_validator

from render.errors import RequestError, too_large

MAX_QUESTIONS = 256
MAX_OPTIONS = 255
MAX_LEVELS = 10
MAX_PERMUTATIONS = 16
MAX_NESTING = 64  # Far below Python's recursion limit, which the templates and the JSON writer depend on.
MAX_VALUES = 300_000  # Each takes a token at least, so no model could read more. Counting them is the quick refusal.

QuestionType = Literal["choice", "noul", "score"]
QUESTION_TYPES: tuple[QuestionType, ...] = ("choice", "noul", "score")  # In the order of the head's embeddings.


def _check_json(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth == MAX_NESTING:
            raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise ValueError("has an object key that is not a string")
        for item in value.values() if isinstance(value, dict) else value:
            _check_json(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("holds a number that is not finite")
    elif not isinstance(value, str | int | float | None):
        raise ValueError(f"holds a {type(value).__name__}, which is not a JSON value")


def _check_text(value: object) -> object:
    if not isinstance(value, str | dict | list | None):
        raise ValueError("must be a string, an object, an array or null")
    _check_json(value, 0)
    return value


def _check_names(entries: dict[str, Any]) -> dict[str, Any]:
    if not all(name.strip() for name in entries):
        raise ValueError("has a blank key")
    return entries


Text = Annotated[Any, AfterValidator(_check_text), WithJsonSchema({"type": ["string", "object", "array", "null"]})]
# Checked by `_check_names`, whose message is clearer than a pattern's.
_NAMED = Field(fail_fast=True, json_schema_extra={"propertyNames": {"pattern": r"\S"}})


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class Choice(_Strict):
    type: Literal["choice"]
    instructions: Text = None
    criteria: Annotated[
        dict[str, Text], Field(min_length=1, max_length=MAX_OPTIONS), _NAMED, AfterValidator(_check_names)
    ]

    @property
    def options(self) -> dict[str, Text]:
        return self.criteria


class Noul(_Strict):
    type: Literal["noul"]
    instructions: Text = None
    criteria: Annotated[dict[Literal["true", "false"], Text], Field(fail_fast=True)] | None = None

    @property
    def options(self) -> dict[str, Text]:
        criteria = self.criteria or {}
        return {"true": criteria.get("true"), "false": criteria.get("false")}


class Score(_Strict):
    type: Literal["score"]
    instructions: Text = None
    criteria: Annotated[list[Text], Field(min_length=1, max_length=MAX_LEVELS)]

    @property
    def options(self) -> dict[str, Text]:
        return {str(index): level for index, level in enumerate(self.criteria)}


Question = Annotated[Choice | Noul | Score, Field(discriminator="type")]


class Options(_Strict):
    model_config = ConfigDict(extra="forbid")

    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    temperature_scaling: bool = True
    permutations: Annotated[int, Field(ge=1, le=MAX_PERMUTATIONS)] = 1
    return_logprobs: bool = False
    assistant_prefix: str | None = None

    @property
    def effective_temperature(self) -> float:
        return self.temperature if self.temperature_scaling else 1.0


class Asset(_Strict):
    type: Literal["image"] | None = None
    format: Literal["png", "jpeg"] | None = None  # Only a hint: the bytes decide.
    data_base64: str


class Request(_Strict):
    state: Text
    questions: Annotated[
        dict[str, Question], Field(min_length=1, max_length=MAX_QUESTIONS), _NAMED, AfterValidator(_check_names)
    ]
    model: str | None = None
    images: Annotated[list[str], Field(fail_fast=True)] | None = None
    assets: Annotated[dict[str, Asset], Field(fail_fast=True), AfterValidator(_check_names)] | None = None
    options: Options = Options()

    @field_validator("options", mode="before", json_schema_input_type=Options | None)
    @classmethod
    def _null_is_default(cls, value: object) -> object:
        if isinstance(value, dict):  # Past this many keys one is unknown, and listing every such error is slow.
            return dict(islice(value.items(), len(Options.model_fields) + 1))
        return {} if value is None else value


def rotation(question: Question, turn: int) -> tuple[int, ...]:
    """The canonical index of the option at each displayed position. Score levels never move."""
    count = len(question.options)
    shift = 0 if question.type == "score" else turn
    return tuple((position + shift) % count for position in range(count))


def parse_request(body: object) -> Request:
    if not isinstance(body, dict):
        raise RequestError("invalid_request", "The request must be a JSON object with state and questions.")
    _refuse_many_values([body.get("state"), body.get("questions")])
    if isinstance(questions := body.get("questions"), dict) and len(questions) > MAX_QUESTIONS:
        raise _wrong_count(None, len(questions), ("questions",))  # pydantic would first check every one.
    try:
        return Request.model_validate(body)
    except ValidationError as error:
        raise _explain(error) from None


def too_many_values(count: int) -> RequestError:
    message = f"The state and questions hold at least {count} JSON values and the limit is {MAX_VALUES}."
    return too_large(message)


def _refuse_many_values(waiting: list[object]) -> None:
    count = 0
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            if (count := count + len(value)) > MAX_VALUES:
                raise too_many_values(count)
            waiting += value.values() if isinstance(value, dict) else value


# The size limits, by the question type that they belong to: error code, error type when over, limit, unit.
_COUNTS = {
    None: ("bad_question_count", "too_many_questions", MAX_QUESTIONS, "questions"),
    "choice": ("bad_option_count", "too_many_options", MAX_OPTIONS, "options"),
    "score": ("bad_score_levels", "too_many_options", MAX_LEVELS, "levels"),
}


def _wrong_count(tag: str | None, count: int, path: tuple[str, ...]) -> RequestError:
    code, over, limit, unit = _COUNTS[tag]
    message = f"{'.'.join(path)} has {count} {unit}; it needs 1 to {limit}."
    return RequestError(code, message, path, kind=over if count else None)


def _explain(error: ValidationError) -> RequestError:
    first = error.errors(include_url=False)[0]
    path = [str(part) for part in first["loc"] if part != "[key]"]
    # pydantic puts the union's tag after the question id; the caller's body has no such level.
    tag = path.pop(2) if path[0] == "questions" and len(path) > 2 else None
    field = ".".join(path)
    if first["type"] in ("union_tag_invalid", "union_tag_not_found"):
        given = repr(first["ctx"]["tag"]) if "tag" in first["ctx"] else "missing"
        return RequestError(
            "bad_type", f"{field}.type is {given}; it must be one of {', '.join(QUESTION_TYPES)}.", (*path, "type")
        )
    if first["type"] in ("too_short", "too_long"):
        return _wrong_count(tag, len(first["input"]), tuple(path))
    return RequestError("invalid_request", f"{field}: {first['msg'].removeprefix('Value error, ')}.", tuple(path))
