"""The layouts of trained models, which give each question a prompt of its own and never show its id.

`branched`: the state's windows are parents, and each question and rotation is a child. The state is read once.
`paired`: state and question make one block, so the state is read again for each.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, computed_tokens
from render.errors import too_long
from render.images import refuse_images
from render.prose import prose, words
from render.request import Question, QuestionType, Request, rotation
from render.spelling import Spelled, spell, unreadable_warning
from render.template import Template
from render.tokens import Tokenizer, Tokens

_SENTENCE_ENDS = (".", "!", "?", ";")


@dataclass(frozen=True)
class _QuestionIds:
    """A question's tokens in pieces, which each rotation lays out in its own order."""

    type: QuestionType
    heading: Ids
    options: tuple[Ids, ...]


class SeparateEncoder:
    reads_images = False

    def __init__(self, template: Template, tokenizer: Tokenizer, *, causal: bool, max_positions: int) -> None:
        self.name = template.name
        self.context_length = min(template.max_state_tokens, max_positions)
        self._template = template
        self._tokenizer = tokenizer
        self._max_positions = max_positions
        self._paired = template.layout == "paired"
        self._opening = tokenizer.frame.opening + tokenizer.encode(tokenizer.frame.lead).ids
        self._closing = tokenizer.encode(tokenizer.frame.trail).ids + tokenizer.frame.closing
        # For a causal model the question goes on with the state's turn. An encoder's window is a whole text.
        self._state_closing = () if causal else self._closing

    def encode(self, request: Request) -> Encoded:
        refuse_images(request)
        state = self._spell(prose(request.state), "The state", self.context_length)
        texts = {
            key: [self._spell(text, "The request", self._template.max_request_tokens) for text in self._wording(q)]
            for key, q in request.questions.items()
        }
        windows = self._windows(state.text.strip())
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
        if (longest := max(block.stop for block in blocks.values())) > self._max_positions:
            raise too_long("The state with one question", longest, self._max_positions)

        fields = {"state": [state]} | {f"questions.{key}": parts for key, parts in texts.items()}
        warnings = [unreadable_warning(field) for field, parts in fields.items() if any(p.unreadable for p in parts)]
        return Encoded(tuple(rotations), computed_tokens(prompts.values()), tuple(warnings))

    def _spell(self, text: str, what: str, limit: int) -> Spelled:
        self._tokenizer.refuse_huge(text, what, limit)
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
        self._tokenizer.refuse_huge(text, "The state", self.context_length)  # Spelling may have multiplied it.
        tokens = self._tokenizer.encode(text)
        if len(tokens.ids) > self.context_length:
            raise too_long("The state", len(tokens.ids), self.context_length)
        windows: list[Block] = []
        for part in [tokens.ids] if self._paired else _cut(text, tokens, self._template.window_tokens):
            windows.append(Block(self._opening + part + self._state_closing, windows[-1].stop if windows else 0))
        return tuple(windows)

    def _tokenize(self, request: Request, texts: dict[str, list[Spelled]], state_tokens: int) -> list[_QuestionIds]:
        template, tokenizer, gap = self._template, self._tokenizer, self._template.separator
        what, limit = "The request (its state and all its questions)", template.max_request_tokens
        tokenizer.refuse_huge(" ".join(part.text for parts in texts.values() for part in parts), what, limit)
        pieces, total = [], state_tokens
        for question, (instructions, *options) in zip(request.questions.values(), texts.values(), strict=True):
            heading = tokenizer.encode(f"{gap}{instructions.text}{gap}{template.options_heading}").ids
            ids = tuple(tokenizer.encode(f"{gap}{template.bullet} {option.text}").ids for option in options)
            pieces.append(_QuestionIds(question.type, heading, ids))
            total += self._group_count(len(ids)) * len(heading + self._closing) + sum(map(len, ids))
        if total > limit:
            raise too_long(what, total, limit)
        return pieces

    def _group_count(self, options: int) -> int:
        return math.ceil(options / self._template.group_options)

    def _prompt(
        self, windows: tuple[Block, ...], question: _QuestionIds, order: tuple[int, ...], known: dict[Ids, Block]
    ) -> Prompt:
        """Each group of options is a block of its own, under the same instructions. The head sees them all."""
        state_stop = windows[-1].stop
        parents, before, start = ((), windows[0].ids, 0) if self._paired else (windows, (), state_stop)
        groups = self._group_count(len(order))
        children, spans, at = [], {}, start
        for group in range(groups):
            ids = before + question.heading
            for option in order[len(order) * group // groups : len(order) * (group + 1) // groups]:
                spans[option] = range(at + len(ids), at + len(ids) + len(question.options[option]))
                ids += question.options[option]
            ids += self._closing
            children.append(known.setdefault(ids, Block(ids, start, parents)))
            at += len(ids)
        heading = range(state_stop, state_stop + len(question.heading))
        options = tuple(spans[option] for option in range(len(order)))
        return Prompt((*parents, *children), (range(state_stop),), (QuestionSpans(question.type, heading, options),))


def _cut(text: str, tokens: Tokens, size: int) -> Iterator[Ids]:
    """Runs of at most `size` tokens, each ending with a sentence if one ends in its last quarter."""
    start = 0
    while len(tokens.ids) - start > size:
        stops = range(start + size, start + size * 3 // 4, -1)
        stop = next((at for at in stops if text.endswith(_SENTENCE_ENDS, 0, tokens.offsets[at - 1][1])), start + size)
        yield tokens.ids[start:stop]
        start = stop
    yield tokens.ids[start:]
