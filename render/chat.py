"""Asks an instruction-tuned language model, whose next token is read as its answer.

The state comes first, so that all of a request's questions and rotations go on from one computation of it.
"""

import json
import string
from collections.abc import Sequence
from itertools import product

from schema_head.protocol import Question, Request, RequestError, SetupError, Text, check_work, too_long
from schema_head.protocol.limits import check_question
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans
from schema_head.render.images import refuse_images
from schema_head.render.prose import is_turn, ordered_keys, prose
from schema_head.render.tokens import Tokenizer

NAME = "chat-v1"  # Users' temperatures are fitted to these exact words, so other words need another name.
MOST_TOKENS = 32768  # Of the state and one question, however many positions the model has.

# Unquoted, a short state reads as the user's own request. It ends before a space, where a cut changes no token.
OPENING = 'Read the text, then answer the question about it.\n\nText:\n"""\n{}\n"""\n\nQuestion:'
NOUL_LABELS = ("Yes", "No")
LETTERS = tuple(string.ascii_uppercase)
# Past 26 options every label has two letters, so that none is the start of another.
_CODES = tuple(map("".join, [*product(LETTERS, repeat=2), *product(LETTERS, string.ascii_lowercase)]))


class ChatEncoder:
    name = NAME
    reads_images = False

    def __init__(self, tokenizer: Tokenizer, max_positions: int, *, share: bool) -> None:
        self.context_length = min(MOST_TOKENS, max_positions)
        self._tokenizer, self._share = tokenizer, share
        # The labels that are one token where the answer begins, each with the tokens that spell it.
        self.labels = {label: ids for label in (*NOUL_LABELS, *LETTERS, *_CODES) if (ids := self._spellings(label))}
        self._rows = {label: row for row, label in enumerate(self.labels)}
        self._codes = [code for code in _CODES if code in self.labels and code not in NOUL_LABELS]
        if lacking := [label for label in (*NOUL_LABELS, *LETTERS) if label not in self.labels]:
            raise SetupError(f"The tokenizer has no single token for the answer {lacking[0]!r}. Use another model.")

    def _spellings(self, label: str) -> Ids:
        forms = [label, label.lower()] if label in NOUL_LABELS else [label]
        found = (self._tokenizer.next_token(gap + form) for form in forms for gap in ("", " "))
        return tuple(dict.fromkeys(token for token in found if token is not None))

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        frame = self._tokenizer.frame
        state = Block(frame.opening + self._ids(frame.lead + OPENING.format(laid_out(request.state)), "The state"))
        prompts: dict[tuple[str, tuple[int, ...]], Prompt] = {}
        rotations: list[list[Prompt]] = [[] for _ in range(request.options.permutations)]
        tokens = state.stop if self._share else 0
        for key, question in request.questions.items():
            for turn, shown in enumerate(rotations):
                if (key, order := question.rotation(turn)) not in prompts:
                    prompts[key, order] = self._prompt(state, key, question, order)
                    check_work(tokens := tokens + len(prompts[key, order].blocks[-1].ids), max_work)
                shown.append(prompts[key, order])
        return Encoded(tuple(map(tuple, rotations)), tokens)

    def _ids(self, text: str, what: str) -> Ids:
        self._tokenizer.refuse_huge(text, what, self.context_length)
        if len(ids := self._tokenizer.encode(text).ids) > self.context_length:
            raise too_long(what, len(ids), self.context_length)
        return ids

    def _prompt(self, state: Block, key: str, question: Question, order: Sequence[int]) -> Prompt:
        labels, frame = self._labels(key, question, order), self._tokenizer.frame
        ids = self._ids(f" {wording(question, order, labels)}{frame.trail}", "A question") + frame.closing
        check_question(key, len(ids))
        if (stop := state.stop + len(ids)) > self.context_length:
            raise too_long("The state with one question", stop, self.context_length)
        blocks = (state, Block(ids, state.stop, (state,))) if self._share else (Block(state.ids + ids),)
        own, rows = range(state.stop, stop), tuple(self._rows[label] for label in labels)
        return Prompt(
            blocks, (range(state.stop),), (QuestionSpans(question.type, own, (own,) * len(rows), labels=rows),)
        )

    def _labels(self, key: str, question: Question, order: Sequence[int]) -> Sequence[str]:
        """Each option's label, in canonical order. A letter goes with a place, and Yes and No with a meaning."""
        if not (question.named or question.ordered):
            return NOUL_LABELS
        known = LETTERS if len(order) <= len(LETTERS) else self._codes
        if len(order) > len(known):
            field, most = f"questions.{key}.criteria", max(len(known), len(LETTERS))
            message = f"{field} has {len(order)} options, and this model's vocabulary has labels for only {most}."
            raise RequestError("bad_option_count", message, ("questions", key, "criteria"), kind="too_many_options")
        return [label for _, label in sorted(zip(order, known, strict=False))]


def laid_out(state: Text) -> str:
    """Writes a state as text: a paragraph for each field of an object, and a line for each turn of a chat."""
    if isinstance(state, dict) and not is_turn(state):
        return "\n\n".join(f"{key}: {_field(state[key])}" for key in ordered_keys(state))
    if isinstance(state, list):
        return "\n".join(map(_item, state))
    return prose(state)


def _field(value: Text) -> str:
    return f"\n{laid_out(value)}" if value and isinstance(value, list) else _item(value)


def _item(value: Text) -> str:
    return prose(value) if value or value == "" else json.dumps(value)


def wording(question: Question, order: Sequence[int], labels: Sequence[str]) -> str:
    instructions = prose(question.instructions).strip()
    options = [(name, prose(text).strip()) for name, text in question.options.items()]
    if question.named or question.ordered:
        texts = [": ".join(filter(None, one)) if question.named else one[1] or one[0] for one in options]
        lines = [f"{labels[at]}. {texts[at]}" for at in order]
        return "\n".join([instructions or "Which option fits best?", *lines, "Answer with the letter only."])
    lines = [f"{labels[at]}: {options[at][1]}" for at in order if options[at][1]]
    first, second = (labels[at] for at in order)
    return "\n".join([instructions or "Is this true?", *lines, f"Answer {first} or {second} only."])
