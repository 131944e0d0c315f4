"""The layouts of trained models, which give each question a prompt of its own and never show its id.

`branched`: the state's windows are parents, and each question and rotation is a child. The state is read once.
`paired`: state and question make one block, so the state is read again for each.

With `options_apart`, each option of a choice is a child of its question. They all start at one position and none sees
another, so the answer does not depend on their order, and rotations cost nothing.
"""

import math
from dataclasses import dataclass

from render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, token_count
from render.errors import check_work, too_long
from render.images import refuse_images
from render.prose import prose, words
from render.request import Question, QuestionType, Request, rotation
from render.spelling import Spelled, unreadable_warning
from render.template import Template
from render.texts import StateText, Texts
from render.tokens import Tokenizer


@dataclass(frozen=True)
class _QuestionIds:
    """A question's tokens in pieces, which each rotation lays out in its own order."""

    type: QuestionType
    heading: Ids
    options: tuple[Ids, ...]


@dataclass(frozen=True)
class _State:
    """Where a question's block goes: below the state's windows, or after the state's tokens in one block."""

    windows: tuple[Block, ...] = ()
    inline: Ids = ()

    @property
    def start(self) -> int:
        return self.windows[-1].stop if self.windows else 0

    @property
    def stop(self) -> int:
        return self.start + len(self.inline)


_Known = dict[tuple[Ids, tuple[Block, ...]], Block]  # A request's blocks, by their tokens and parents.


class SeparateEncoder:
    reads_images = False

    def __init__(self, template: Template, tokenizer: Tokenizer, *, causal: bool, max_positions: int) -> None:
        self.name = template.name
        self.context_length = min(template.max_state_tokens, max_positions)
        self._template = template
        self._tokenizer = tokenizer
        self._max_positions = max_positions
        self._texts = Texts(template, tokenizer)
        # For a causal model the question goes on with the state's turn. An encoder's window is a whole text.
        self._state_closing = () if causal else self._texts.closing

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        state = self._texts.state(request.state, self.context_length)
        texts = {
            key: [
                self._texts.spell(text, "The request", self._template.max_request_tokens)
                for text in wording(q, self._template)
            ]
            for key, q in request.questions.items()
        }
        placed = self._place(state)
        pieces = self._tokenize(request, texts, placed.stop)

        blocks: _Known = {}
        prompts: dict[tuple[_QuestionIds, tuple[int, ...]], Prompt] = {}
        rotations = []
        counted: set[Block] = set()
        tokens = 0
        for turn in range(request.options.permutations):
            shown = [
                (ids, rotation(question, 0 if self._apart(question.type) else turn))
                for ids, question in zip(pieces, request.questions.values(), strict=True)
            ]
            for ids, order in shown:
                if (ids, order) not in prompts:
                    prompts[ids, order] = self._prompt(placed, ids, order, blocks)
                    new = set(prompts[ids, order].blocks) - counted
                    counted |= new
                    check_work(tokens := tokens + token_count(new), max_work)
            rotations.append(tuple(prompts[key] for key in shown))
        if (longest := max(block.stop for block in blocks.values())) > self._max_positions:
            raise too_long("The state with one question", longest, self._max_positions)

        fields = ["state"] * state.unreadable
        fields += [f"questions.{key}" for key, parts in texts.items() if any(part.unreadable for part in parts)]
        return Encoded(tuple(rotations), tokens, tuple(map(unreadable_warning, fields)))

    def _place(self, state: StateText) -> _State:
        template, ids = self._template, state.tokens.ids
        if template.layout == "paired" and len(ids) <= (template.max_paired_tokens or self.context_length):
            return _State(inline=self._texts.opening + ids + self._state_closing)
        windows: list[Block] = []
        for part in state.cut(template.window_tokens):
            start = windows[-1].stop if windows else 0
            windows.append(Block(self._texts.opening + part + self._state_closing, start, window=True))
        return _State(tuple(windows))

    def _tokenize(self, request: Request, texts: dict[str, list[Spelled]], state_tokens: int) -> list[_QuestionIds]:
        template, tokenizer, gap = self._template, self._tokenizer, self._template.separator
        what, limit = "The request (its state and all its questions)", template.max_request_tokens
        tokenizer.refuse_huge(" ".join(part.text for parts in texts.values() for part in parts), what, limit)
        pieces, total = [], state_tokens
        for question, (instructions, *options) in zip(request.questions.values(), texts.values(), strict=True):
            heading = tokenizer.encode(f"{gap}{instructions.text}{gap}{template.options_heading}").ids
            ids = tuple(tokenizer.encode(f"{gap}{template.bullet} {option.text}").ids for option in options)
            pieces.append(_QuestionIds(question.type, heading, ids))
            headings = 1 if self._apart(question.type) else self._group_count(len(ids))
            total += headings * len(heading + self._texts.closing) + sum(map(len, ids))
        if total > limit:
            raise too_long(what, total, limit)
        return pieces

    def _group_count(self, options: int) -> int:
        return math.ceil(options / (self._template.group_options or options))

    def _apart(self, kind: QuestionType) -> bool:
        return self._template.options_apart and kind == "choice"

    def _prompt(self, state: _State, question: _QuestionIds, order: tuple[int, ...], known: _Known) -> Prompt:
        def block(ids: Ids, start: int, parents: tuple[Block, ...]) -> Block:
            return known.setdefault((ids, parents), Block(ids, start, parents))

        opening, children, spans = state.inline + question.heading, [], {}
        if self._apart(question.type):
            children.append(block(opening + self._texts.closing, state.start, state.windows))
            parents, at = (*state.windows, *children), children[0].stop
            for option, ids in enumerate(question.options):
                children.append(block(ids, state.start + len(opening), parents))
                spans[option] = range(at, at := at + len(ids))
        else:
            # Each group of options is a block of its own, under the same instructions. The head sees them all.
            groups, at = self._group_count(len(order)), state.start
            for group in range(groups):
                ids = opening
                for option in order[len(order) * group // groups : len(order) * (group + 1) // groups]:
                    spans[option] = range(at + len(ids), at + len(ids) + len(question.options[option]))
                    ids += question.options[option]
                children.append(block(ids + self._texts.closing, state.start, state.windows))
                at += len(children[-1].ids)
        heading = range(state.stop, state.stop + len(question.heading))
        options = tuple(spans[option] for option in range(len(order)))
        return Prompt(
            (*state.windows, *children), (range(state.stop),), (QuestionSpans(question.type, heading, options),)
        )


def wording(question: Question, template: Template) -> list[str]:
    """The instructions, then each option in canonical order."""
    descriptions = [prose(description).strip() for description in question.options.values()]
    if question.type == "score":
        options = [text or name for name, text in zip(question.options, descriptions, strict=True)]
    else:
        names = template.noul_names if question.type == "noul" else map(words, question.options)
        options = [f"{name}: {text}" if text else name for name, text in zip(names, descriptions, strict=True)]
    return [prose(question.instructions), *options]
