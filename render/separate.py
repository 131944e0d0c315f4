"""Encodes the branched and paired layouts, which give each question a prompt of its own and never show its id."""

import math
from dataclasses import dataclass
from functools import partial

from schema_head.protocol import Question, QuestionType, Request, check_work, too_long
from schema_head.protocol.limits import check_question
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, distinct_blocks, token_count
from schema_head.render.images import refuse_images
from schema_head.render.layouts import Branched
from schema_head.render.placing import Placed, Placer
from schema_head.render.prose import prose, words
from schema_head.render.selection import Vectors
from schema_head.render.similarity import leanings
from schema_head.render.template import Template
from schema_head.render.texts import Texts
from schema_head.render.tokens import Tokenizer


@dataclass(frozen=True)
class _QuestionIds:
    """A question's tokens in pieces, which each rotation lays out in its own order."""

    type: QuestionType
    heading: Ids
    options: tuple[Ids, ...]
    alone: bool  # Each option is a block. All start at one position, so rotations cost nothing.
    leanings: tuple[float, ...]


_Known = dict[tuple[Ids, tuple[Block, ...]], Block]  # A request's blocks, by their tokens and parents.


class SeparateEncoder:
    reads_images = False

    def __init__(
        self,
        template: Template,
        layout: Branched,
        tokenizer: Tokenizer,
        vectors: Vectors,
        *,
        causal: bool,
        max_positions: int,
    ) -> None:
        self.name = template.name
        self.context_length = min(template.max_state_tokens, max_positions)
        self._template, self._layout, self._tokenizer = template, layout, tokenizer
        self._max_positions, self._vectors = max_positions, vectors
        self._texts = Texts(template, tokenizer)
        # For a causal model the question goes on with the state's turn. An encoder's window is a whole text.
        self._placer = Placer(layout, self._texts, () if causal else self._texts.closing, vectors)
        # The words around the options are the same in every question, so they say nothing of what to look for.
        usual = f"{template.options_heading} {template.bullet} {' '.join(template.noul_names)}"
        self._usual = set(tokenizer.encode(usual).ids)

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        state = self._texts.state(request.state, self.context_length)
        spell = partial(self._texts.spell, what="The request", limit=self._template.max_request_tokens)
        worded = {key: wording(question, self._template) for key, question in request.questions.items()}
        texts = {key: list(map(spell, parts)) for key, parts in worded.items()}
        whole = self._placer.shared(state)
        pieces = self._tokenize(request, texts, state.tokens.ids, whole.stop)
        sought = [[set(part) - self._usual for part in (ids.heading, *ids.options)] for ids in pieces]
        readings, warnings, sources = self._placer.readings(request, state, whole, sought)

        blocks: _Known = {}
        prompts: dict[tuple[_QuestionIds, tuple[int, ...]], list[Prompt]] = {}
        rotations: list[list[Prompt]] = [[] for _ in range(request.options.permutations)]
        counted: set[Block] = set()
        tokens, counts = 0, []
        for ids, question, placements in zip(pieces, request.questions.values(), readings, strict=True):
            counts.append(len(placements))
            for turn, shown in enumerate(rotations):
                if (key := (ids, question.rotation(0 if ids.alone else turn))) not in prompts:
                    prompts[key] = [self._prompt(placed, *key, blocks) for placed in placements]
                    counted |= (new := set(distinct_blocks(prompts[key])) - counted)
                    check_work(tokens := tokens + token_count(new), max_work, in_windows=max(counts) > 1)
                shown += prompts[key]
        if (longest := max(block.stop for block in blocks.values())) > self._max_positions:
            raise too_long("The state with one question", longest, self._max_positions)

        warnings += self._texts.warnings("state", request.state)
        for name, parts in worded.items():
            warnings += [one for part in parts for one in self._texts.warnings(f"questions.{name}", part)][:1]
        return Encoded(tuple(map(tuple, rotations)), tokens, tuple(warnings), readings=tuple(counts), sources=sources)

    def _tokenize(self, request: Request, texts: dict[str, list[str]], state: Ids, before: int) -> list[_QuestionIds]:
        template, tokenizer, gap = self._template, self._tokenizer, self._template.separator
        what, limit = "The request (its state and all its questions)", template.max_request_tokens
        tokenizer.refuse_huge(" ".join(part for parts in texts.values() for part in parts), what, limit)
        pieces, total = [], before
        for (key, question), (instructions, *options) in zip(request.questions.items(), texts.values(), strict=True):
            heading = tokenizer.encode(f"{gap}{instructions}{gap}{template.options_heading}").ids
            ids = tuple(tokenizer.encode(f"{gap}{template.bullet} {option}").ids for option in options)
            named = [set(option) - self._usual for option in ids] if question.named else []
            leans = leanings(state, named, self._vectors, template.similarity)
            pieces.append(_QuestionIds(question.type, heading, ids, self._layout.options_alone and bool(named), leans))
            headings = 1 if pieces[-1].alone else self._group_count(len(ids))
            together = sorted(map(len, ids))[-math.ceil(1 if pieces[-1].alone else len(ids) / headings) :]
            check_question(key, len(heading) + sum(together))
            total += headings * len(heading + self._texts.closing) + sum(map(len, ids))
        if total > limit:
            raise too_long(what, total, limit)
        return pieces

    def _group_count(self, options: int) -> int:
        return math.ceil(options / (self._layout.group_options or options))

    def _prompt(self, state: Placed, question: _QuestionIds, order: tuple[int, ...], known: _Known) -> Prompt:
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
        options = tuple(spans[option] for option in range(len(order)))
        own = QuestionSpans(question.type, heading, options, leanings=question.leanings)
        return Prompt((*state.windows, *children), (range(state.stop),), (own,), state.sample)


def wording(question: Question, template: Template) -> list[str]:
    """The instructions, then each option in canonical order."""
    descriptions = [prose(description, template.version).strip() for description in question.options.values()]
    if question.ordered:
        options = [text or name for name, text in zip(question.options, descriptions, strict=True)]
    else:
        names = map(words, question.options) if question.named else template.noul_names
        options = [f"{name}: {text}" if text else name for name, text in zip(names, descriptions, strict=True)]
    return [prose(question.instructions, template.version), *options]
