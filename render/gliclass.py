"""Asks a GLiClass model, which reads the state with one question's labels, each beside a marker token."""

import json
from collections.abc import Sequence
from functools import partial

from schema_head.protocol import Question, Request, Text, too_long
from schema_head.protocol.limits import check_question
from schema_head.render.asking import ask_each, ids_within, places
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans
from schema_head.render.images import refuse_images
from schema_head.render.markers import MarkedTokenizer, Marker
from schema_head.render.template import Template
from schema_head.render.texts import Texts

NAME = "gliclass-v1"
MOST_TOKENS = 16384  # Of the state and one question, however many positions the model has.
LABEL, SEPARATOR = MARKERS = Marker("<<LABEL>>"), Marker("<<SEP>>")

_TEMPLATE = Template(name=NAME, noul_names=("yes", "no"), max_state_tokens=MOST_TOKENS, max_request_tokens=MOST_TOKENS)


class GLiClassEncoder:
    name = NAME
    reads_images = False

    def __init__(self, tokenizer: MarkedTokenizer, max_positions: int, *, decoder: bool, prompt_first: bool) -> None:
        """`decoder` chooses the layout of decoder-kv models. `prompt_first` applies to that of uni-encoders."""
        self.context_length = min(MOST_TOKENS, max_positions)
        self._tokenizer, self._decoder, self._prompt_first = tokenizer, decoder, prompt_first
        self.texts = Texts(_TEMPLATE, tokenizer)  # For what it cannot read.

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        ids_within(self._tokenizer, state := lines(request.state), "The state", self.context_length)
        return ask_each(request, partial(self._prompt, state), max_work)

    def _prompt(self, state: str, key: str, question: Question, order: Sequence[int]) -> Prompt:
        instructions, names = lines(question.instructions), _TEMPLATE.noul_names if question.type == "noul" else None
        described = zip(names or question.options, map(lines, question.options.values()), strict=True)
        labels = [text if text.strip() else name for name, text in described]
        asked = LABEL.join([instructions, *labels])
        check_question(key, len(ids_within(self._tokenizer, asked, "A question", self.context_length)))
        if len(ids := self._ids(state, instructions, [labels[at] for at in order])) > self.context_length:
            raise too_long("The state with one question", len(ids), self.context_length)
        spans = QuestionSpans(question.type, range(0), (range(0),) * len(order), labels=places(order))
        return Prompt((Block(ids),), (), (spans,))

    def _ids(self, state: str, instructions: str, labels: Sequence[str]) -> Ids:
        marked, frame = self._tokenizer.marked, self._tokenizer.frame
        if self._decoder:
            listed = [part for label in labels for part in (label, LABEL)]
            return marked([instructions + state]) + marked([SEPARATOR, *listed, SEPARATOR])
        listed = [*(part for label in labels for part in (LABEL, label)), SEPARATOR]
        parts = [*listed, instructions + state] if self._prompt_first else [state, *listed, instructions]
        return frame.opening + marked(parts) + frame.closing


def lines(value: Text) -> str:
    """Writes a value as text: a line for each item of an array, and for each field of an object, in its own order."""
    if isinstance(value, list):
        return "\n".join(f"- {_inline(item)}" for item in value)
    if isinstance(value, dict):
        return "\n".join(_field(key, item) for key, item in value.items())
    return value or ""


def _field(key: str, value: Text) -> str:
    strings = value and isinstance(value, list) and all(isinstance(item, str) for item in value)
    return f"{key}:\n{lines(value)}" if strings else f"{key}: {_inline(value)}"


def _inline(value: Text) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
