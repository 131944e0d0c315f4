"""Encodes the branched and paired layouts, which give each question a prompt of its own and never show its id."""

import math
from dataclasses import dataclass
from functools import partial

from schema_head.protocol import Question, QuestionType, Request, check_work, too_long
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, token_count
from schema_head.render.images import refuse_images
from schema_head.render.layouts import Branched
from schema_head.render.prose import prose, words
from schema_head.render.spelling import Spelled, unreadable_warning
from schema_head.render.template import Template
from schema_head.render.texts import StateText, Texts
from schema_head.render.tokens import Tokenizer


@dataclass(frozen=True)
class _QuestionIds:
    """A question's tokens in pieces, which each rotation lays out in its own order."""

    type: QuestionType
    heading: Ids
    options: tuple[Ids, ...]
    alone: bool  # Each option is a block. All start at one position, so rotations cost nothing.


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

    def __init__(
        self, template: Template, layout: Branched, tokenizer: Tokenizer, *, causal: bool, max_positions: int
    ) -> None:
        self.name = template.name
        self.context_length = min(template.max_state_tokens, max_positions)
        self._template, self._layout, self._tokenizer = template, layout, tokenizer
        self._max_positions = max_positions
        self._texts = Texts(template, tokenizer)
        # For a causal model the question goes on with the state's turn. An encoder's window is a whole text.
        self._state_closing = () if causal else self._texts.closing

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        state = self._texts.state(request.state, self.context_length)
        spell = partial(self._texts.spell, what="The request", limit=self._template.max_request_tokens)
        texts = {key: list(map(spell, wording(q, self._template))) for key, q in request.questions.items()}
        placed = self._place(state)
        pieces = self._tokenize(request, texts, placed.stop)

        blocks: _Known = {}
        prompts: dict[tuple[_QuestionIds, tuple[int, ...]], Prompt] = {}
        rotations = []
        counted: set[Block] = set()
        tokens = 0
        for turn in range(request.options.permutations):
            shown = [
                (ids, question.rotation(0 if ids.alone else turn))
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
        if self._layout.pairs(len(ids := state.tokens.ids)):
            return _State(inline=self._texts.opening + ids + self._state_closing)
        windows: list[Block] = []
        for part in state.cut(self._layout.window_tokens):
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
            pieces.append(_QuestionIds(question.type, heading, ids, self._layout.options_alone and question.named))
            headings = 1 if pieces[-1].alone else self._group_count(len(ids))
            total += headings * len(heading + self._texts.closing) + sum(map(len, ids))
        if total > limit:
            raise too_long(what, total, limit)
        return pieces

    def _group_count(self, options: int) -> int:
        return math.ceil(options / (self._layout.group_options or options))

    def _prompt(self, state: _State, question: _QuestionIds, order: tuple[int, ...], known: _Known) -> Prompt:
        def block(ids: Ids, start: int, parents: tuple[Block, ...]) -> Block:
            return known.setdefault((ids, parents), Block(ids, start, parents))

        opening, children, spans = state.inline + question.heading, [], {}
        if question.alone:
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
        own = QuestionSpans(question.type, heading, tuple(spans[option] for option in range(len(order))))
        return Prompt((*state.windows, *children), (range(state.stop),), (own,))


def wording(question: Question, template: Template) -> list[str]:
    """The instructions, then each option in canonical order."""
    descriptions = [prose(description).strip() for description in question.options.values()]
    if question.ordered:
        options = [text or name for name, text in zip(question.options, descriptions, strict=True)]
    else:
        names = map(words, question.options) if question.named else template.noul_names
        options = [f"{name}: {text}" if text else name for name, text in zip(names, descriptions, strict=True)]
    return [prose(question.instructions), *options]
