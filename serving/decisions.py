"""OpenAI's Decisions format, translated to a System One request and back."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from schema_head.protocol import RequestError, Response, Strict, limits
from schema_head.protocol.answers import SCOPE_FIELDS
from schema_head.serving import schemas


class InputText(Strict):
    type: Literal["input_text"]
    text: str


class InputImage(Strict):
    type: Literal["input_image"]
    image_url: str


Part = Annotated[InputText | InputImage, Field(discriminator="type")]


class Message(Strict):
    role: Literal["user"]
    content: str | Annotated[list[Part], Field(fail_fast=True)]


class Candidate(Strict):
    value: Annotated[str, Field(pattern=r"\S")] | bool
    description: str | None = None


class Level(Strict):
    label: str
    description: str | None = None


class _Question(Strict):
    instructions: str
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
    input: str | Annotated[list[Message], Field(fail_fast=True)]
    questions: Annotated[list[Question], Field(min_length=1, max_length=limits.MAX_QUESTIONS)]


class Decision:
    def __init__(self, body: object) -> None:
        try:
            request = DecisionRequest.model_validate(body)
        except ValidationError as error:
            raise _explain(error, body) from None
        # A model may read the ids, so names serve as ids wherever they can.
        names = [(question.name or "").strip() for question in request.questions]
        ids = names if all(names) and len(set(names)) == len(names) else [f"q{n}" for n in range(len(names))]
        self._questions = dict(zip(ids, request.questions, strict=True))
        state, images = _read_input(request.input)
        questions = {key: _ask(question, n) for n, (key, question) in enumerate(self._questions.items())}
        self.body = {"model": request.model, "state": state, "images": images, "questions": questions}

    def response(self, answered: Response) -> dict[str, Any]:
        tokens, metadata = answered.usage.input_tokens, answered.metadata
        return schemas.DecisionResponse(
            model=answered.model,
            answers=[_answer(question, answered.answers[key]) for key, question in self._questions.items()],
            usage=schemas.DecisionUsage(
                input_tokens=tokens,
                output_tokens=0,
                total_tokens=tokens,
                input_tokens_details={"cached_tokens": metadata.cached_tokens, "cache_write_tokens": 0},
                output_tokens_details={"reasoning_tokens": 0},
            ),
            x_fingerprint=metadata.x_fingerprint,
            x_warnings=metadata.x_warnings,
        ).model_dump()

    def error(self, error: RequestError) -> RequestError:
        """With the field as this format names it."""
        match error.path:
            case ("state" | "images", *_):
                path: tuple[str, ...] = ("input",)
            case ("questions", key, *_) if key in self._questions:
                path = ("questions", str(list(self._questions).index(key)))
            case _:
                path = error.path
        return RequestError(error.code, error.message, path, error.status, kind=error.kind)


def _read_input(given: str | list[Message]) -> tuple[str, list[str]]:
    if isinstance(given, str):
        return given, []
    parts = [part for m in given for part in ([m.content] if isinstance(m.content, str) else m.content)]
    texts = [part if isinstance(part, str) else part.text for part in parts if not isinstance(part, InputImage)]
    return "\n".join(texts), [part.image_url for part in parts if isinstance(part, InputImage)]


def _ask(question: Question, index: int) -> dict[str, Any]:
    if question.type == "predicate":
        return {"type": "noul", "instructions": question.instructions}
    criteria: object
    if question.type == "score":
        criteria = [f"{one.label}: {one.description}" if one.description else one.label for one in question.levels]
    else:
        values = [candidate.value for candidate in question.choices]
        if len(set(values)) < len(values):
            field = f"questions.{index}.choices"
            raise RequestError("invalid_request", f"{field} has the same value twice.", field)
        criteria = {_option_name(one.value, values): one.description for one in question.choices}
    return {"type": question.type, "instructions": question.instructions, "criteria": criteria}


def _option_name(value: str | bool, values: list[str | bool]) -> str:
    if isinstance(value, str):
        return value
    name = json.dumps(value)
    while name in values:
        name += " (boolean)"
    return name


def _answer(question: Question, answer: Any) -> Any:
    known = {"type": question.type, "name": question.name, "x_model": answer.x_model}
    if question.type == "predicate":
        return known | {"probability": answer.noul}
    shares = list(answer.probabilities.values())
    entries: list[dict[str, Any]]
    if question.type == "choice":
        entries = [{"value": candidate.value} for candidate in question.choices]
        result = {"choice": entries[shares.index(max(shares))]["value"], **answer.model_dump(include=SCOPE_FIELDS)}
    else:
        entries = [{"value": index, "label": level.label} for index, level in enumerate(question.levels)]
        result = {"score": answer.score}
    probabilities = [entry | {"probability": share} for entry, share in zip(entries, shares, strict=True)]
    return known | result | {"confidence": answer.confidence, "probabilities": probabilities}


def _explain(error: ValidationError, body: Any) -> RequestError:
    """A union fails once for each member, and the deepest failure says most."""
    deepest = max(error.errors(include_url=False), key=lambda one: len(one["loc"]))
    path = []
    for step in deepest["loc"]:  # Steps that name a union's member are not in the body.
        if isinstance(step, int) or (isinstance(body, dict) and step in body):
            path.append(str(step))
            body = body[step]
    if deepest["type"] == "missing":
        path.append(str(deepest["loc"][-1]))
    return RequestError("invalid_request", f"{'.'.join(path) or 'The body'}: {deepest['msg']}.", tuple(path))
