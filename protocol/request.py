"""The request, and how a body becomes one."""

import sys
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, field_validator

from schema_head.protocol import limits
from schema_head.protocol.errors import RequestError
from schema_head.protocol.limits import Limits, Tally, Text
from schema_head.protocol.misplaced import refuse_misplaced
from schema_head.protocol.questions import NAMED, QUESTION_TYPES, Question, Strict, check_names

# By the question type that has the wrong count: error code, limit, unit.
_COUNTS = {
    None: ("bad_question_count", limits.MAX_QUESTIONS, "questions"),
    "choice": ("bad_option_count", limits.MAX_OPTIONS, "options"),
    "score": ("bad_score_levels", limits.MAX_LEVELS, "levels"),
}
_MOST_QUESTIONS: dict[str, Any] = {"maxProperties": limits.MAX_QUESTIONS}  # `Limits` checks it.


class Options(Strict):
    model_config = ConfigDict(extra="forbid")

    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    temperature_scaling: bool = True
    permutations: Annotated[int, Field(ge=1, le=limits.MAX_PERMUTATIONS)] = 1
    return_logprobs: bool = False
    read_all: bool = True
    evidence: bool = False
    assistant_prefix: str | None = None

    @property
    def effective_temperature(self) -> float:
        return self.temperature if self.temperature_scaling else 1.0


class Asset(Strict):
    type: Literal["image"] | None = None
    format: Literal["png", "jpeg"] | None = None  # Only a hint: the bytes decide.
    data_base64: str


class Request(Strict):
    state: Text
    questions: Annotated[
        dict[str, Question], Field(min_length=1, json_schema_extra=_MOST_QUESTIONS), NAMED, AfterValidator(check_names)
    ]
    model: str | None = None
    images: Annotated[list[str], Field(fail_fast=True)] | None = None
    assets: Annotated[dict[str, Asset], Field(fail_fast=True), AfterValidator(check_names)] | None = None
    options: Options = Options()

    @field_validator("options", mode="before", json_schema_input_type=Options | None)
    @classmethod
    def _null_is_default(cls, value: object) -> object:
        if isinstance(value, dict):  # Past this many keys one is unknown, and listing every such error is slow.
            return dict(islice(value.items(), len(Options.model_fields) + 1))
        return {} if value is None else value


def parse_request(body: object, within: Limits = limits.FORMAT_LIMITS) -> Request:
    if not isinstance(body, dict):
        raise RequestError("invalid_request", "The request must be a JSON object with state and questions.")
    if isinstance(body.get("questions"), dict):
        within.check(questions=len(body["questions"]))  # pydantic would first check every one.
        for key, question in body["questions"].items():
            refuse_misplaced(question, ("questions", str(key)))
    refuse_misplaced({key: value for key, value in body.items() if key not in ("options", "temperature")})
    if _is_temperature(given := body.get("temperature")) and isinstance(body.get("options"), dict | None):
        body = body | {"options": {"temperature": given} | (body.get("options") or {})}  # As Pydantic AI sends it.
    try:
        request = Request.model_validate(body, context=(tally := Tally(within.nesting)))
    except ValidationError as error:
        raise _explain(error) from None
    options = [name for question in request.questions.values() for name in question.options]
    within.check(
        nodes=len(request.questions) + len(options),
        images=len(request.images or ()) + len(request.assets or ()),
        characters=tally.characters + sum(map(len, (*request.questions, *options, *(request.assets or ())))),
    )
    return request


def parse_questions(questions: object) -> dict[str, Question]:
    """Validates questions that come without a state, as a request's are validated."""
    return parse_request({"state": "", "questions": questions}).questions


def _is_temperature(value: object) -> bool:
    """Whether it is a finite number above 0. Callers of generating models send 0, which means nothing here."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= sys.float_info.max


def _explain(error: ValidationError) -> RequestError:
    first = error.errors(include_url=False)[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), RequestError):
        return cause
    path = [str(part) for part in first["loc"] if part != "[key]"]
    # pydantic puts the union's tag after the question id; the caller's body has no such level.
    tag = path.pop(2) if path[0] == "questions" and len(path) > 2 else None
    field = ".".join(path)
    if first["type"] in ("union_tag_invalid", "union_tag_not_found"):
        given = repr(first["ctx"]["tag"]) if "tag" in first["ctx"] else "missing"
        message = f"{field}.type is {given}; it must be one of {', '.join(QUESTION_TYPES)}."
        return RequestError("bad_type", message, (*path, "type"))
    if first["type"] in ("too_short", "too_long"):
        (code, limit, unit), count = _COUNTS[tag], len(first["input"])
        message = f"{field} has {count} {unit}; it needs 1 to {limit}."
        return RequestError(code, message, tuple(path), kind="too_many_options" if count else None)
    return RequestError("invalid_request", f"{field}: {first['msg'].removeprefix('Value error, ')}.", tuple(path))
