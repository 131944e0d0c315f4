"""The wording of the published `schema-v1` template. Its heads were trained on exactly these characters."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from schema_head.protocol import Question, Request, Text
from schema_head.render.blocks import QuestionSpans

NAME = "schema-v1"

_OPENING = "Read the state and answer every question. Each question lists its possible answers.\n\n"
_TAGS = {"choice": "(choose one)", "noul": "(true or false)", "score": "(score 0 to {top})"}


@dataclass(frozen=True)
class Content:
    """A prompt's text, and the ranges of characters that the head reads."""

    text: str
    state: range
    questions: tuple[QuestionSpans, ...]


class Wording:
    """One request's texts, rendered once for all of its prompts."""

    def __init__(self, request: Request, *, preview: bool) -> None:
        text = _text_writer(request)
        self._preview = preview
        self._questions = request.questions
        self._state = text(request.state)
        self._instructions = {key: text(question.instructions) for key, question in request.questions.items()}
        self._options = {key: _option_lines(question, text) for key, question in request.questions.items()}

    def content(self, orders: Mapping[str, Sequence[int]], lead: str) -> Content:
        """The questions in `orders`, each with its options in that order, written after `lead`."""
        pieces, length = [lead, _OPENING], len(lead + _OPENING)

        def write(before: str, segment: str = "") -> range:
            nonlocal length
            pieces.extend((before, segment))
            length += len(before) + len(segment)
            return range(length - len(segment), length)

        previews = dict.fromkeys(orders, range(0))
        if self._preview:
            write("Questions to answer:")
            previews = {key: write("\n", f"[{key}] {self._instructions[key]}") for key in orders}
            write("\n\n")
        state = write("", f"State:\n{self._state}")
        write("\n\nQuestions:")
        questions = []
        for key, order in orders.items():
            tag = _TAGS[kind := self._questions[key].type].format(top=len(order) - 1)
            question = write("\n", f"[{key}] {tag} {self._instructions[key]}")
            options = {index: write("\n- ", self._options[key][index]) for index in order}
            questions.append(QuestionSpans(kind, question, tuple(options[i] for i in sorted(options)), previews[key]))
        return Content("".join(pieces), state, tuple(questions))


def _option_lines(question: Question, text: Callable[[Text], str]) -> list[str]:
    described = ((name, text(description)) for name, description in question.options.items())
    return [f"{name}: {description}" if description else name for name, description in described]


def _text_writer(request: Request) -> Callable[[Text], str]:
    """Makes the function that writes a text. It turns an asset's placeholder into a reference to its image."""
    first = len(request.images or ()) + 1
    references = {name: f"(image {number})" for number, name in enumerate(request.assets or (), first)}
    placeholder = re.compile("|".join(map(re.escape, sorted(references, key=len, reverse=True))))

    def refer(value: Text) -> Text:
        if isinstance(value, str):
            return placeholder.sub(lambda match: references[match[0]], value)
        if isinstance(value, dict):
            return {key: refer(item) for key, item in value.items()}
        return list(map(refer, value)) if isinstance(value, list) else value

    def text(value: Text) -> str:
        value = refer(value) if references else value
        if value is None:
            return ""
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True, indent=2, ensure_ascii=False)

    return text
