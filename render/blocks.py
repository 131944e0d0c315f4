"""An encoded request: blocks of tokens, and prompts whose spans point into them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from schema_head.protocol import QuestionType, Request

Ids = tuple[int, ...]
Source = tuple[tuple[str | int, ...], range | None]  # A path in the state, and characters of its string or else all.
Picture = NDArray[np.uint8]  # [height, width, 3], at the size that the model reads.


class Sharing(Enum):
    """Which parents a backbone lets a block have."""

    NONE = auto()
    PREFIX = auto()  # One, and the result is that of the two read as one text.
    WINDOWS = auto()  # Any number, which do not see the child.


@dataclass(frozen=True)
class Stem:
    """A state at the start of a block. In the lowest layers it sees only itself, so equal ones are computed once."""

    ids: Ids
    layers: int
    share: float  # Of the backbone's layers.


@dataclass(frozen=True, eq=False)
class Block:
    """Tokens that see each other and their parents. Blocks compare by identity: one object, one computation."""

    ids: Ids
    start: int = 0  # The position of the first token.
    parents: tuple["Block", ...] = ()
    pictures: tuple[Picture, ...] = ()  # They fill the block's image tokens, in order.
    stem: Stem | None = None

    @property
    def stop(self) -> int:
        return self.start + len(self.ids)


@dataclass(frozen=True)
class QuestionSpans:
    type: QuestionType
    question: range
    options: tuple[range, ...]  # In canonical order, wherever the rotation showed them.
    preview: range = range(0)
    # Each option's row in a fixed-label model's linear term, or among a language model's labels.
    labels: tuple[int, ...] = ()
    leanings: tuple[float, ...] = ()  # If given, they are added to the options' logits.


@dataclass(frozen=True, eq=False)
class Prompt:
    """What the head sees at once, and one row of the plain path. Spans index the blocks laid end to end."""

    blocks: tuple[Block, ...]  # Parents first.
    state: tuple[range, ...]
    questions: tuple[QuestionSpans, ...]
    sample: bool = False  # It reads a few sentences of a long state, only to show what answer is usual there.
    watched: bool = False  # Evidence wants to know where its question looks.

    @property
    def ids(self) -> Ids:
        return tuple(token for block in self.blocks for token in block.ids)


@dataclass(frozen=True, eq=False)
class Encoded:
    """A request as a model reads it. A kind that reads no blocks gives no rotations, and adds its own fields."""

    # For each rotation, the prompts that between them hold every question in request order.
    # Rotations that show the same thing hold the same object.
    rotations: tuple[tuple[Prompt, ...], ...]
    input_tokens: int
    warnings: tuple[str, ...] = ()
    image_tokens: int = 0  # Among `input_tokens`.
    readings: tuple[int, ...] = ()  # If given, how many prompts in a row ask each question, of different passages.
    sources: tuple[tuple[Source, ...], ...] = ()  # For evidence: what each question read, if that is not everything.

    @property
    def in_windows(self) -> bool:
        """Whether it reads all of a long state, and so would be less work without `read_all`."""
        return any(count > 1 for count in self.readings)

    @property
    def watched(self) -> bool:
        """Whether the model will tell where each question looks."""
        return bool(self.rotations) and all(prompt.watched for prompt in self.rotations[0])

    @cached_property
    def prompts(self) -> tuple[Prompt, ...]:
        return tuple(dict.fromkeys(prompt for prompts in self.rotations for prompt in prompts))


class Encoder(Protocol):
    """A template and a layout, bound to a tokenizer."""

    name: str
    context_length: int
    reads_images: bool

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        """Encodes a request. It is refused as soon as its input tokens are seen to pass `max_work`."""


def distinct_blocks(prompts: Iterable[Prompt]) -> tuple[Block, ...]:
    return tuple(dict.fromkeys(block for prompt in prompts for block in prompt.blocks))


def token_count(blocks: Iterable[Block]) -> int:
    return sum(len(block.ids) for block in blocks)


def computed_tokens(prompts: Iterable[Prompt]) -> int:
    return token_count(distinct_blocks(prompts))
