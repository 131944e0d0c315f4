"""A request in OpenAI's Decisions format, as the `openai` package's types allow it."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from schema_head.protocol import Strict, limits

MAX_QUESTIONS = 400


class InputText(Strict):
    type: Literal["input_text", "output_text"]
    text: str


class InputRefusal(Strict):
    type: Literal["refusal"]
    refusal: str


class InputImage(Strict):
    type: Literal["input_image"]
    image_url: str


class InputJson(Strict):
    type: Literal["input_json"]
    data: dict[str, Any] | Annotated[list[dict[str, Any]], Field(fail_fast=True)]


Part = Annotated[InputText | InputRefusal | InputImage | InputJson, Field(discriminator="type")]
Content = str | Annotated[list[Part], Field(fail_fast=True)]


class Message(Strict):
    type: Literal["message"] = "message"
    role: Literal["user", "assistant", "system", "developer"]
    content: Content


class FunctionCall(Strict):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str


class CustomCall(Strict):
    type: Literal["custom_tool_call"]
    call_id: str
    name: str
    input: str


class CallOutput(Strict):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: Content


def _kind(item: object) -> str | None:
    """The tag of the class that reads an item. A message need not state its type."""
    kind = item.get("type", "message") if isinstance(item, dict) else None
    return "function_call_output" if kind == "custom_tool_call_output" else kind if isinstance(kind, str) else None


Item = Annotated[
    Annotated[Message, Tag("message")]
    | Annotated[FunctionCall, Tag("function_call")]
    | Annotated[CustomCall, Tag("custom_tool_call")]
    | Annotated[CallOutput, Tag("function_call_output")],
    Discriminator(
        _kind, custom_error_type="item", custom_error_message="It should be a message, a tool call or a tool's output"
    ),
]


class Candidate(Strict):
    value: Annotated[str, Field(pattern=r"\S")] | bool
    description: str | None = None


class Level(Strict):
    label: str
    description: str | None = None


class _Question(Strict):
    instructions: Content
    name: str | None = None


class PredicateQuestion(_Question):
    type: Literal["predicate"]


class ChoiceQuestion(_Question):
    type: Literal["choice"]
    choices: Annotated[list[Candidate], Field(min_length=1, max_length=limits.MAX_OPTIONS)]


class ScoreQuestion(_Question):
    type: Literal["score"]
    levels: Annotated[list[Level], Field(min_length=1, max_length=limits.MAX_LEVELS)]


Question = Annotated[PredicateQuestion | ChoiceQuestion | ScoreQuestion, Field(discriminator="type")]


class DecisionRequest(Strict):
    model: str | None = None
    input: str | Annotated[list[Item], Field(fail_fast=True)]
    questions: Annotated[list[Question], Field(min_length=1, max_length=MAX_QUESTIONS)]
