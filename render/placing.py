"""Decides which of a state's tokens each question is read with, and in which blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from schema_head.protocol import Request
from schema_head.render.blocks import Block, Ids, Source
from schema_head.render.layouts import Branched, Paired, Selective
from schema_head.render.passages import beside, short_fields, split
from schema_head.render.selection import Selector, Vectors
from schema_head.render.texts import StateText, Texts

LEFT_OUT = (
    "state: it has over {} tokens and read_all is false, so each question was read with only the passages that seem "
    "to bear on it, and the others were left out."
)
UNPAIRED = (
    "state: it has over {} tokens, so this model read it without seeing the questions, and its answers are close to "
    "guesses. The latest bundled models, and those trained from them, read long states."
)


@dataclass(frozen=True)
class Placed:
    """Where a question's block goes: below the state's windows, or after the state's tokens in one block."""

    windows: tuple[Block, ...] = ()
    inline: Ids = ()
    sample: bool = False  # As a prompt's.

    @property
    def start(self) -> int:
        return self.windows[-1].stop if self.windows else 0

    @property
    def stop(self) -> int:
        return self.start + len(self.inline)


@dataclass(frozen=True)
class Placer:
    layout: Branched
    texts: Texts
    closing: Ids  # Of the state, in its block.
    vectors: Vectors

    def shared(self, state: StateText) -> Placed:
        """The whole state as it was written."""
        if isinstance(self.layout, Selective) or self.layout.pairs(len(state.tokens.ids)):
            return self._inline(state.tokens.ids)
        windows: list[Block] = []
        for part in state.cut(self.layout.window_tokens):
            start = windows[-1].stop if windows else 0
            windows.append(Block(self.texts.opening + part + self.closing, start))
        return Placed(tuple(windows))

    def readings(
        self, request: Request, state: StateText, whole: Placed, questions: Sequence[Sequence[set[int]]]
    ) -> tuple[Iterable[list[Placed]], list[str], tuple[tuple[Source, ...], ...]]:
        """For each question, given as the tokens of its instructions and of each option, what it is read with.

        Also returns any warning, and the sources that evidence needs.
        """
        layout, size = self.layout, len(state.tokens.ids)
        if not isinstance(layout, Selective) or (size <= layout.window_tokens and layout.pairs(size)):
            warnings = [UNPAIRED.format(layout.most_tokens)] if isinstance(layout, Paired) and whole.windows else []
            return [[whole]] * len(questions), warnings, ()
        if layout.pairs(size) and not isinstance(request.state, dict):
            return [[whole]] * len(questions), [], ()
        passages = split(request.state, partial(self.texts.ids, limit=len(state.text)))
        short = short_fields(passages, layout.passage_tokens)
        if layout.pairs(size):
            if short:
                whole = self._inline(beside((passage for passage in passages if passage not in short), short))
            return [[whole]] * len(questions), [], ()

        asked = (token for question in questions for part in question for token in part)
        selector = Selector(passages, short, layout.passage_tokens, self.vectors, asked)
        most = None if request.options.read_all else 1
        # Lazily, so that a request past the work limit is refused early.
        chosen = ([self._inline(*window) for window in islice(selector.windows(*one), most)] for one in questions)
        sources = tuple(selector.sources(*one) for one in questions) if most and request.options.evidence else ()
        return chosen, [LEFT_OUT.format(layout.most_tokens)] if most else [], sources

    def _inline(self, ids: Ids, sample: bool = False) -> Placed:
        return Placed(inline=self.texts.opening + ids + self.closing, sample=sample)
