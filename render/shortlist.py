"""Asks two models: a sentence encoder compares the state with every option, and an NLI model reads the nearest few."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

from schema_head.protocol import Question, Request, Text, check_work
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, token_count
from schema_head.render.entailment import TEMPLATE, EntailmentEncoder, hypotheses
from schema_head.render.selection import Vectors, Window
from schema_head.render.texts import Texts
from schema_head.render.tokens import Tokenizer

NAME = "shortlist-v1"
SHORTLIST = 3  # The NLI model reads the state again for each of them. Reading more gains nothing.
WINDOW_TOKENS = 126  # With its frame, the length that sentence encoders are made for.

Windows = tuple[Block, ...]  # One text, as the sentence encoder reads it.


@dataclass(frozen=True, eq=False)
class Candidates(Prompt):
    """A question whose shortlist is not known yet. Its `blocks` are the longest that may be read, to count the work."""

    hypotheses: tuple[Ids, ...] = ()
    compared: tuple[Windows, ...] = ()  # The state, and then a text for each hypothesis.


class ShortlistEncoder(EntailmentEncoder):
    name = NAME

    def __init__(self, tokenizer: Tokenizer, vectors: Vectors, max_positions: int, second: Tokenizer) -> None:
        super().__init__(tokenizer, vectors, max_positions)
        self._second = Texts(TEMPLATE, second)

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        encoded = super().encode(request, max_work)
        state, waiting, prompts = self._compared(request.state), candidates(encoded.prompts), []
        tokens = encoded.input_tokens + token_count(state)
        for question, readings in zip(request.questions.values(), encoded.readings, strict=True):
            instructions, *options = self._second.wording(question)
            # A noul without descriptions has one hypothesis: its instructions.
            own = tuple(map(self._compared, options if len(hypotheses(question)) == len(options) else [instructions]))
            check_work(tokens := tokens + sum(map(token_count, own)), max_work)
            prompts += [replace(prompt, compared=(state, *own)) for prompt in islice(waiting, readings)]
        return replace(encoded, rotations=(tuple(prompts),) * len(encoded.rotations), input_tokens=tokens)

    def _compared(self, value: Text) -> Windows:
        texts = self._second
        runs = texts.state(value, TEMPLATE.max_request_tokens).cut(WINDOW_TOKENS)
        return tuple(Block(texts.opening + ids + texts.closing) for ids in runs)

    def _prompt(self, premise: Window, question: Question, own: Sequence[Ids]) -> Prompt:
        longest = super()._prompt(premise, question, sorted(own, key=len)[-SHORTLIST:])
        closing = self._tokenizer.frame.closing
        return Candidates(**vars(longest), hypotheses=tuple(ids + closing for ids in own))


def candidates(prompts: Iterable[Prompt]) -> Iterator[Candidates]:
    """The prompts of a `ShortlistEncoder`, as what they are."""
    return (cast(Candidates, prompt) for prompt in prompts)


def shortlisted(prompt: Candidates, likeness: Sequence[float]) -> dict[int, Block]:
    """The premise with each of the hypotheses that are most like the state, by their places."""
    premise = prompt.blocks[0].ids[: prompt.state[0].stop]
    # Ties go by the text, so that the order of the options cannot matter.
    ranked = sorted(enumerate(prompt.hypotheses), key=lambda pair: (-likeness[pair[0]], pair[1]))
    return {at: Block(premise + ids) for at, ids in ranked[:SHORTLIST]}
