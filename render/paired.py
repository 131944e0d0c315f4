"""The `paired` layout: each question is read in one block with the state, and its id is never shown."""

import math
from dataclasses import dataclass, replace
from functools import partial

from schema_head.protocol import QuestionType, Request, check_work, too_long
from schema_head.protocol.limits import check_question
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, Stem, distinct_blocks, token_count
from schema_head.render.images import refuse_images
from schema_head.render.placing import Placed, Placer, Sought
from schema_head.render.selection import Window
from schema_head.render.similarity import leanings
from schema_head.render.texts import StateText


@dataclass(frozen=True)
class QuestionIds:
    """A question's tokens in pieces, which each rotation lays out in its own order."""

    type: QuestionType
    heading: Ids
    options: tuple[Ids, ...]
    alone: bool  # Each option is a block. All start at one position, so rotations cost nothing.
    leanings: tuple[float, ...]


KnownBlocks = dict[tuple[Ids, tuple[Block, ...]], Block]  # A request's blocks, by their tokens and parents.


class PairedEncoder:
    reads_images = False

    def __init__(self, placer: Placer, *, causal: bool, max_positions: int, layers: int, watches: bool) -> None:
        self._placer, self._template, self.texts = placer, placer.template, placer.texts
        self.name, self.context_length = self._template.name, min(self._template.max_state_tokens, max_positions)
        self._max_positions, self._layers, self._watches = max_positions, layers, watches
        # For a causal model the question goes on with the state's turn. For an encoder the state is a whole text.
        self._closing = () if causal else self.texts.closing
        # The words around the options are the same in every question, so they say nothing of what to look for.
        usual = " ".join([self._template.options_heading, self._template.bullet, *self._template.noul_names])
        self._usual = set(self.texts.tokenizer.encode(usual).ids)

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        state = self.texts.state(request.state, self.context_length)
        spell = partial(self.texts.spell, what="The request", limit=self._template.max_request_tokens)
        worded = {key: self.texts.wording(question) for key, question in request.questions.items()}
        texts = {key: list(map(spell, parts)) for key, parts in worded.items()}
        pieces = self._tokenize(request, texts, state.tokens.ids)
        sought = [[set(part) - self._usual for part in (ids.heading, *ids.options)] for ids in pieces]
        placed = self._place(request, state, sought)

        blocks: KnownBlocks = {}
        prompts: dict[tuple[QuestionIds, tuple[int, ...]], list[Prompt]] = {}
        rotations: list[list[Prompt]] = [[] for _ in range(request.options.permutations)]
        counted: set[Block] = set()
        tokens, counts = 0, []
        for ids, question, windows in zip(pieces, request.questions.values(), placed.windows, strict=True):
            counts.append(len(windows))
            for turn, shown in enumerate(rotations):
                if (key := (ids, question.rotation(0 if ids.alone else turn))) not in prompts:
                    prompts[key] = [self._prompt(window, *key, blocks) for window in windows]
                    # Attention in one window says nothing of the others.
                    if self._watches and request.options.evidence and len(windows) == 1 and not turn:
                        prompts[key] = [replace(prompts[key][0], watched=True)]
                    counted |= (new := set(distinct_blocks(prompts[key])) - counted)
                    check_work(tokens := tokens + token_count(new), max_work, in_windows=max(counts) > 1)
                shown += prompts[key]
        if (longest := max(block.stop for block in blocks.values())) > self._max_positions:
            raise too_long("The state with one question", longest, self._max_positions)

        warnings = [*placed.warnings, *self.texts.warnings("state", request.state)]
        for name, parts in worded.items():
            warnings += [one for part in parts for one in self.texts.warnings(f"questions.{name}", part)][:1]
        turns = tuple(map(tuple, rotations))
        return Encoded(turns, tokens, tuple(warnings), readings=tuple(counts), sources=placed.sources)

    def _tokenize(self, request: Request, texts: dict[str, list[str]], state: Ids) -> list[QuestionIds]:
        template, tokenizer, gap = self._template, self.texts.tokenizer, self._template.separator
        what, limit = "The request (its state and all its questions)", template.max_request_tokens
        tokenizer.refuse_huge(" ".join(part for parts in texts.values() for part in parts), what, limit)
        pieces, total = [], len(self._framed(state))
        for (key, question), (instructions, *options) in zip(request.questions.items(), texts.values(), strict=True):
            heading = tokenizer.encode(f"{gap}{instructions}{gap}{template.options_heading}").ids
            ids = tuple(tokenizer.encode(f"{gap}{template.bullet} {option}").ids for option in options)
            named = [set(option) - self._usual for option in ids] if question.named else []
            leans = leanings(state, named, self._placer.vectors, template.similarity)
            pieces.append(QuestionIds(question.type, heading, ids, template.options_apart and bool(named), leans))
            headings = 1 if pieces[-1].alone else self._group_count(len(ids))
            together = sorted(map(len, ids))[-math.ceil(1 if pieces[-1].alone else len(ids) / headings) :]
            check_question(key, len(heading) + sum(together))
            total += headings * len(heading + self.texts.closing) + sum(map(len, ids))
        if total > limit:
            raise too_long(what, total, limit)
        return pieces

    def _group_count(self, options: int) -> int:
        return math.ceil(options / (self._template.group_options or options))

    def _place(self, request: Request, state: StateText, sought: Sought) -> Placed:
        return self._placer.place(request, state, sought)

    def _framed(self, state: Ids) -> Ids:
        return self.texts.opening + state + self._closing

    def _prompt(self, window: Window, question: QuestionIds, order: tuple[int, ...], known: KnownBlocks) -> Prompt:
        blocks, spans = self._lay_out(state := self._framed(window.ids), question, order, known)
        return Prompt(blocks, (range(len(state)),), (spans,), window.sample)

    def _lay_out(
        self, state: Ids, question: QuestionIds, order: tuple[int, ...], known: KnownBlocks
    ) -> tuple[tuple[Block, ...], QuestionSpans]:
        """The blocks of the state followed by one question, and where that question's parts stand in them."""

        shared = self._template.shared_layers if len(state) >= self._template.shared_from_tokens else 0
        stem = Stem(state, shared, shared / self._layers) if shared and state else None

        def block(ids: Ids, start: int = 0, *parents: Block) -> Block:
            return known.setdefault((ids, parents), Block(ids, start, parents, stem=None if parents else stem))

        opening, blocks, spans = state + question.heading, [], {}
        if question.alone:
            blocks.append(block(opening + self.texts.closing))
            at = blocks[0].stop
            for option, ids in enumerate(question.options):
                blocks.append(block(ids, len(opening), blocks[0]))
                spans[option] = range(at, at := at + len(ids))
        else:
            # Each group of options is a block of its own, under the same instructions. The head sees them all.
            groups, at = self._group_count(len(order)), 0
            for group in range(groups):
                ids = opening
                for option in order[len(order) * group // groups : len(order) * (group + 1) // groups]:
                    spans[option] = range(at + len(ids), at + len(ids) + len(question.options[option]))
                    ids += question.options[option]
                blocks.append(block(ids + self.texts.closing))
                at += len(blocks[-1].ids)
        heading = range(len(state), len(opening))
        options = tuple(spans[option] for option in range(len(order)))
        return tuple(blocks), QuestionSpans(question.type, heading, options, leanings=question.leanings)
