"""The `branched` layout: the state's windows are parents, and each question and rotation is a child."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, computed_tokens
from render.errors import RequestError, too_long
from render.prose import prose, words
from render.request import Question, QuestionType, Request, rotation
from render.spelling import Spelled, spell
from render.template import Template
from render.tokens import Tokenizer, Tokens

_SENTENCE_ENDS = (".", "!", "?", ";")


@dataclass(frozen=True)
class _QuestionIds:
    """A question's tokens in pieces, which each rotation lays out in its own order."""

    type: QuestionType
    heading: Ids
    options: tuple[Ids, ...]


class BranchedEncoder:
    def __init__(self, template: Template, tokenizer: Tokenizer) -> None:
        self._template = template
        self._tokenizer = tokenizer
        self.name = template.name
        self.context_length = template.max_state_tokens

    def encode(self, request: Request) -> Encoded:
        if request.images or request.assets:
            raise RequestError("bad_image", "This model cannot read images.", "images" if request.images else "assets")
        state = self._spell(prose(request.state))
        texts = {key: [self._spell(text) for text in self._wording(q)] for key, q in request.questions.items()}
        windows = self._windows(state.text)
        pieces = self._tokenize(request, texts, windows[-1].stop)

        blocks: dict[Ids, Block] = {}
        prompts: dict[tuple[_QuestionIds, tuple[int, ...]], Prompt] = {}
        rotations = []
        for turn in range(request.options.permutations):
            shown = [(ids, rotation(q, turn)) for ids, q in zip(pieces, request.questions.values(), strict=True)]
            for ids, order in shown:
                if (ids, order) not in prompts:
                    prompts[ids, order] = self._prompt(windows, ids, order, blocks)
            rotations.append(tuple(prompts[key] for key in shown))

        fields = {"state": [state]} | {f"questions.{key}": parts for key, parts in texts.items()}
        return Encoded(tuple(rotations), computed_tokens(prompts.values()), tuple(_warnings(fields)))

    def _spell(self, text: str) -> Spelled:
        return spell(text, self._template, self._tokenizer)

    def _wording(self, question: Question) -> list[str]:
        """The instructions, then each option in canonical order."""
        descriptions = [prose(description).strip() for description in question.options.values()]
        if question.type == "score":
            options = [text or name for name, text in zip(question.options, descriptions, strict=True)]
        else:
            names = self._template.noul_names if question.type == "noul" else map(words, question.options)
            options = [f"{name}: {text}" if text else name for name, text in zip(names, descriptions, strict=True)]
        return [prose(question.instructions), *options]

    def _windows(self, text: str) -> tuple[Block, ...]:
        limit = self._template.max_state_tokens
        self._tokenizer.refuse_huge(text, "The state", limit)
        tokens = self._tokenizer.encode(text.strip())
        if len(tokens.ids) > limit:
            raise too_long("The state", len(tokens.ids), limit)
        windows: list[Block] = []
        for part in _cut(text.strip(), tokens, self._template.window_tokens):
            ids = self._tokenizer.opening + part + self._tokenizer.closing
            windows.append(Block(ids, windows[-1].stop if windows else 0))
        return tuple(windows)

    def _tokenize(self, request: Request, texts: dict[str, list[Spelled]], total: int) -> list[_QuestionIds]:
        template, tokenizer = self._template, self._tokenizer
        what, limit = "The request (its state and all its questions)", template.max_request_tokens
        tokenizer.refuse_huge(" ".join(part.text for parts in texts.values() for part in parts), what, limit)
        pieces = []
        for question, (instructions, *options) in zip(request.questions.values(), texts.values(), strict=True):
            heading = tokenizer.encode(f"{instructions.text} {template.options_heading}".strip()).ids
            ids = tuple(tokenizer.encode(f"{template.bullet} {option.text}").ids for option in options)
            pieces.append(_QuestionIds(question.type, heading, ids))
            total += self._group_count(len(ids)) * len(heading + tokenizer.closing) + sum(map(len, ids))
        if total > limit:
            raise too_long(what, total, limit)
        return pieces

    def _group_count(self, options: int) -> int:
        return math.ceil(options / self._template.group_options)

    def _prompt(
        self, windows: tuple[Block, ...], question: _QuestionIds, order: tuple[int, ...], known: dict[Ids, Block]
    ) -> Prompt:
        """Each group of options is a child of its own, under the same instructions. The head sees them all."""
        state_stop = at = windows[-1].stop
        groups = self._group_count(len(order))
        children, spans = [], {}
        for group in range(groups):
            ids = question.heading
            for option in order[len(order) * group // groups : len(order) * (group + 1) // groups]:
                spans[option] = range(at + len(ids), at + len(ids) + len(question.options[option]))
                ids += question.options[option]
            ids += self._tokenizer.closing
            children.append(known.setdefault(ids, Block(ids, state_stop, windows)))
            at += len(ids)
        heading = range(state_stop, state_stop + len(question.heading))
        options = tuple(spans[option] for option in range(len(order)))
        return Prompt((*windows, *children), (range(state_stop),), (QuestionSpans(question.type, heading, options),))


def _cut(text: str, tokens: Tokens, size: int) -> Iterator[Ids]:
    """Runs of at most `size` tokens, each ending with a sentence if one ends in its last quarter."""
    start = 0
    while len(tokens.ids) - start > size:
        stops = range(start + size, start + size * 3 // 4, -1)
        stop = next((at for at in stops if text.endswith(_SENTENCE_ENDS, 0, tokens.offsets[at - 1][1])), start + size)
        yield tokens.ids[start:stop]
        start = stop
    yield tokens.ids[start:]


def _warnings(fields: dict[str, list[Spelled]]) -> Iterator[str]:
    for field, parts in fields.items():
        if any(2 * part.unreadable > part.characters for part in parts):
            yield (
                f"{field}: the model cannot read most of this text, because its vocabulary lacks the characters. "
                "Do not trust the probabilities."
            )
