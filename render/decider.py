"""Asks a decider model in the words that it was trained on. The label of an option is its next token."""

import json
import re
from collections.abc import Sequence
from functools import partial
from itertools import islice, product
from string import ascii_uppercase

from schema_head.protocol import Question, Request, Text, too_long
from schema_head.protocol.limits import MAX_OPTIONS, check_question
from schema_head.render.asking import ask_each, ids_within, places
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans
from schema_head.render.images import refuse_images
from schema_head.render.tokens import Tokenizer

NAME = "decider-v1"
MOST_TOKENS = 32768  # Of the state and one question, however many positions the model has.
FEW_OPTIONS = 10  # A longer list is tokenized in pieces, so that each label stays one token.
INDEXED_ITEMS = 8  # In a state, the items of so long an array are numbered.

_DEFAULT_INSTRUCTIONS = "Which answer fits the context?"
_LEVEL_NUMBER = re.compile(r"\A\s*-?\d+\s*:\s*")


def label_tokens(tokenizer: Tokenizer) -> dict[str, int]:
    """The labels, each with its token: the letters, and then the pairs of letters that are one token."""
    names = (*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2)))
    spelled = ((name, tokenizer.encode(name).ids) for name in names)
    single = ((name, ids[0]) for name, ids in spelled if len(ids) == 1 and ids[0] != tokenizer.unknown_id)
    return dict(islice(single, MAX_OPTIONS))


class DeciderEncoder:
    name = NAME
    reads_images = False

    def __init__(self, tokenizer: Tokenizer, max_positions: int, *, share: bool, isolated_levels: bool) -> None:
        self.context_length, self.labels = min(MOST_TOKENS, max_positions), label_tokens(tokenizer)
        self._ids = partial(ids_within, tokenizer, limit=self.context_length)
        self._share, self._isolated_levels = share, isolated_levels

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        state = Block(self._ids(f"Context:\n{_written(_indexed(request.state))}", "The state"))
        return ask_each(request, partial(self._prompt, state), max_work, state if self._share else None)

    def _prompt(self, state: Block, key: str, question: Question, order: Sequence[int]) -> Prompt:
        """A prompt that ends in a block for the question, or for each of its levels if those are asked apart."""
        instructions = _DEFAULT_INSTRUCTIONS if _is_blank(question.instructions) else _written(question.instructions)
        if question.ordered and self._isolated_levels:
            levels = (_LEVEL_NUMBER.sub("", _written(level)) for level in question.options.values())
            asked = (f"{instructions}\nProposed answer: {level}\nDoes the proposed answer fit?" for level in levels)
            own, labels = [self._block(state, key, one, ["no", "yes"]) for one in asked], tuple[int, ...]()
        else:
            shown, options = order[::-1] if question.type == "noul" else order, _options(question)  # No comes first.
            own, labels = [self._block(state, key, instructions, [options[at] for at in shown])], places(shown)
        spans = QuestionSpans(question.type, range(0), (range(0),) * len(order), labels=labels)
        return Prompt((state, *own) if self._share else tuple(own), (range(state.stop),), (spans,))

    def _block(self, state: Block, key: str, instructions: str, options: Sequence[str]) -> Block:
        check_question(key, len(ids := self._question(instructions, options)))
        if (stop := state.stop + len(ids)) > self.context_length:
            raise too_long("The state with one question", stop, self.context_length)
        return Block(ids, state.stop, (state,)) if self._share else Block(state.ids + ids)

    def _question(self, instructions: str, options: Sequence[str]) -> Ids:
        pieces = [f"\n\nQuestion: {instructions}\nOptions:"]
        for label, option in zip(self.labels, options, strict=False):
            pieces += ["\n(", label, f") {option}"]
        pieces.append("\nAnswer: (")
        if len(options) <= FEW_OPTIONS:
            pieces = ["".join(pieces)]
        return tuple(token for piece in pieces for token in self._ids(piece, "A question"))


def _options(question: Question) -> list[str]:
    """Each option's text, in canonical order."""
    names = ("yes", "no") if question.type == "noul" else question.options
    return [
        name if _is_blank(text) and not question.ordered else f"{name}: {_written(text)}"
        for name, text in zip(names, question.options.values(), strict=True)
    ]


def _is_blank(value: Text) -> bool:
    return value is None or value == ""


def _written(value: Text) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _indexed(value: Text) -> Text:
    """The value with each item of its long arrays as an object that begins with `_index`."""
    if isinstance(value, dict):
        return {key: _indexed(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if len(items := list(map(_indexed, value))) < INDEXED_ITEMS:
        return items
    return [{"_index": at} | (item if isinstance(item, dict) else {"value": item}) for at, item in enumerate(items)]
