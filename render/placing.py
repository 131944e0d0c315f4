"""Decides which of a state's tokens each question is read with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from schema_head.protocol import Request
from schema_head.render.blocks import Source
from schema_head.render.passages import beside, short_fields, split
from schema_head.render.selection import Selector, Vectors, Window
from schema_head.render.template import StoredTemplate
from schema_head.render.texts import StateText, Texts

LEFT_OUT = (
    "state: it has over {} tokens and read_all is false, so each question was read with only the passages that seem "
    "to bear on it, and the others were left out."
)

Sought = Sequence[Sequence[set[int]]]  # For each question, the tokens of its instructions and of each option.


@dataclass(frozen=True)
class Placed:
    windows: Iterable[Sequence[Window]]  # For each question.
    warnings: tuple[str, ...] = ()
    sources: tuple[tuple[Source, ...], ...] = ()  # As an encoded request's.


@dataclass(frozen=True)
class Placer:
    template: StoredTemplate
    texts: Texts
    vectors: Vectors

    def place(self, request: Request, state: StateText, questions: Sought) -> Placed:
        """Gives each question the whole state, or windows of passages if it is too long for that."""
        ids, most, room = state.tokens.ids, self.template.max_paired_tokens, self.template.passage_tokens
        as_written = Placed([[Window(ids)]] * len(questions))
        if not (most and room):
            return as_written
        if len(ids) <= most and (len(ids) <= self.template.window_tokens or not isinstance(request.state, dict)):
            return as_written
        passages = split(request.state, partial(self.texts.ids, limit=len(state.text)))
        short = short_fields(passages, room)
        if len(ids) <= most:
            ids = beside((passage for passage in passages if passage not in short), short)
            return Placed([[Window(ids)]] * len(questions)) if short else as_written
        asked = (token for question in questions for part in question for token in part)
        selector = Selector(passages, short, room, self.vectors, asked)
        if request.options.read_all:  # Lazily, so that a request past the work limit is refused early.
            return Placed(list(selector.windows(*one)) for one in questions)
        sources = tuple(selector.sources(*one) for one in questions) if request.options.evidence else ()
        return Placed((list(islice(selector.windows(*one), 1)) for one in questions), (LEFT_OUT.format(most),), sources)
