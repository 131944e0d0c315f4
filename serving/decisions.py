"""OpenAI's Decisions format, translated to a System One request and back."""

import json
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from schema_head.protocol import Limits, RequestError, Response, Text, limits
from schema_head.protocol.answers import SCOPE_FIELDS
from schema_head.protocol.errors import QUICK_WAY
from schema_head.protocol.misplaced import refuse_misplaced
from schema_head.serving import decision_requests as theirs
from schema_head.serving import schemas
from schema_head.serving.decision_requests import Content, DecisionRequest, Item, Question
from schema_head.serving.wire import Dialect

_NO_OPTIONS = "This route has no options. POST /v1/systemone takes it as options.{}."


class Decision(Dialect):
    def __init__(self) -> None:
        self._questions: dict[str, Question] = {}  # By their ids in the System One request.

    def read(self, body: Any) -> dict[str, Any]:
        try:
            request = DecisionRequest.model_validate(body)
        except ValidationError as error:
            raise _explain(error, body) from None
        refuse_misplaced(body, advice=_NO_OPTIONS)
        for index, asked in enumerate(body["questions"]):
            refuse_misplaced(asked, ("questions", str(index)), _NO_OPTIONS)
        # A model may read the ids, so names serve as ids wherever they can.
        names = [(question.name or "").strip() for question in request.questions]
        ids = names if all(names) and len(set(names)) == len(names) else [f"q{n}" for n in range(len(names))]
        by_id, images = dict(zip(ids, request.questions, strict=True)), list[str]()
        state = _state(request.input, images)
        questions = {key: _ask(question, n, images) for n, (key, question) in enumerate(by_id.items())}
        self._questions = by_id
        return {"model": request.model, "state": state, "images": images, "questions": questions}

    def limits(self, usual: Limits) -> Limits:
        """Allows this format's larger count of questions, unless the server has lowered its own limit."""
        return replace(usual, questions=theirs.MAX_QUESTIONS) if usual.questions == limits.MAX_QUESTIONS else usual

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

    def error(self, error: RequestError) -> dict[str, Any]:
        """Returns an error's body, with the field at fault under this format's name for it, and in `param` too."""
        match error.path:
            case ("state" | "images", *_):
                path: tuple[str, ...] = ("input",)
            case ("questions", key, *_) if key in self._questions:
                path = ("questions", str(list(self._questions).index(key)))
            case _:
                path = error.path
        advice = " This route has no options, so send that request to POST /v1/systemone."
        message = error.message + advice * error.message.endswith(QUICK_WAY)
        body = super().error(RequestError(error.code, message, path, error.status, kind=error.kind))
        body["error"]["param"] = body["error"]["field"]
        return body


def _state(given: str | list[Item], images: list[str]) -> Text:
    """Turns the input into one text if only the user speaks, else into turns. It adds its images to `images`."""
    if isinstance(given, str):
        return given
    said = [item.content for item in given if isinstance(item, theirs.Message) and item.role == "user"]
    if len(said) == len(given):
        return _joined([part for content in said for part in _parts(content, images)])
    turns: list[dict[str, Any]] = []
    tools: dict[str, str] = {}
    for index, item in enumerate(given):
        if isinstance(item, theirs.Message):
            turns.append({"role": item.role, "content": _said(item.content, images)})
        elif not isinstance(item, theirs.CallOutput):
            tools[item.call_id] = item.name
            arguments = item.arguments if isinstance(item, theirs.FunctionCall) else item.input
            turns.append({"role": "assistant", "tool_calls": [{"name": item.name, "arguments": arguments}]})
        elif item.call_id in tools:
            turns.append({"role": "tool", "name": tools[item.call_id], "content": _said(item.output, images)})
        else:
            field = f"input.{index}.call_id"
            raise RequestError("invalid_request", f"{field} is that of no earlier tool call.", field)
    return turns


def _parts(content: Content, images: list[str], *, cite: bool = False) -> list[Text]:
    """Returns the content's texts, and adds its images to `images`. `cite` leaves each image's number in its place."""
    parts: list[Text] = []
    for part in [theirs.InputText(type="input_text", text=content)] if isinstance(content, str) else content:
        if isinstance(part, theirs.InputImage):
            images.append(part.image_url)
            parts += [f"(image {len(images)})"] * cite
        elif isinstance(part, theirs.InputJson):
            parts.append(part.data)
        else:
            parts.append(part.text if isinstance(part, theirs.InputText) else part.refusal)
    return parts


def _joined(parts: list[Text]) -> Text:
    texts = [part for part in parts if isinstance(part, str)]
    return "\n".join(texts) if len(texts) == len(parts) else parts[0] if len(parts) == 1 else parts


def _said(content: Content, images: list[str]) -> Text:
    """Returns a turn's content. JSON goes under `data`, or its keys might be taken for those of a content part."""
    parts = _parts(content, images, cite=True)
    return _joined([part if isinstance(part, str) else {"data": part} for part in parts])


def _ask(question: Question, index: int, images: list[str]) -> dict[str, Any]:
    instructions = _joined(_parts(question.instructions, images, cite=True))
    if question.type == "predicate":
        return {"type": "noul", "instructions": instructions}
    criteria: object
    if question.type == "score":
        criteria = [f"{one.label}: {one.description}" if one.description else one.label for one in question.levels]
    else:
        values = [candidate.value for candidate in question.choices]
        if len(set(values)) < len(values):
            field = f"questions.{index}.choices"
            raise RequestError("invalid_request", f"{field} has the same value twice.", field)
        criteria = {_option_name(one.value, values): one.description for one in question.choices}
    return {"type": question.type, "instructions": instructions, "criteria": criteria}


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
    """Reports the deepest of pydantic's failures, which says most: a union fails once for each member."""
    deepest = max(error.errors(include_url=False), key=lambda one: len(one["loc"]))
    path = []
    for step in deepest["loc"]:  # Steps that name a union's member are not in the body.
        if isinstance(step, int) or (isinstance(body, dict) and step in body):
            path.append(str(step))
            body = body[step]
    if deepest["type"] == "missing":
        path.append(str(deepest["loc"][-1]))
    return RequestError("invalid_request", f"{'.'.join(path) or 'The body'}: {deepest['msg']}.", tuple(path))
