"""Chooses the passages of a long state that a question is read with.

Passages are ranked by how near their tokens lie to the question's in the backbone's own embedding table. That finds
related words as well as equal ones, and takes no pass of the model and no second model.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from schema_head.protocol import Array
from schema_head.render.blocks import Ids, Source
from schema_head.render.passages import Passage, beside, joined

Vectors = Callable[[list[int]], NDArray[np.float32]]  # The embeddings of tokens, at unit length.

CHUNK_TOKENS = 256  # Of the questions, in one product. It bounds the memory.
SHARPNESS = 1.5  # Above 1, so that one close match counts for more than several loose ones.
COMMON_TOKENS = 100  # A vocabulary lists its pieces by frequency, so a low id marks a word that says little.
NEIGHBOUR_PULL = 0.5  # A passage rises this far toward a better one beside it, which it may continue or explain.
# An opening says what a text is, and an ending how things stand now. So much of the room goes to each.
OPENING_SHARE, ENDING_SHARE = 1 / 16, 1 / 8
# So few windows cannot show which answer is the usual one, so some short samples of the state are read beside them.
FEW_WINDOWS, SAMPLES, SAMPLE_TOKENS = 6, 3, 64


@dataclass(frozen=True)
class Window:
    """Those of a state's tokens that a question is read with at one time."""

    ids: Ids
    sample: bool = False  # As a prompt's.


def rarity(token: int) -> float:
    return math.log1p(token / COMMON_TOKENS)


class Selector:
    """One state's passages, for all of a request's questions."""

    def __init__(
        self, passages: Sequence[Passage], short: Sequence[Passage], room: int, vectors: Vectors, asked: Iterable[int]
    ) -> None:
        """Compares the passages with the `asked` tokens. A window has `room` tokens, beside the `short` fields."""
        self._room, self._short = room, short
        self._long = [passage for passage in passages if passage not in self._short]
        own = [passage.heading + passage.ids or (0,) for passage in self._long]
        self._sizes = np.array([len(tokens) for tokens in own])
        distinct, places = np.unique(list(chain(*own)), return_inverse=True)
        table, queries = vectors(distinct.tolist()).astype(float), sorted({*asked, *joined(self._short)})
        # For each token of a query, how much nearer than usual each passage comes to it.
        self._excess: dict[int, NDArray[np.float32]] = {}
        for start in range(0, len(queries), CHUNK_TOKENS):
            tokens = queries[start : start + CHUNK_TOKENS]
            # Rounded, since the last digits of a product depend on which other questions' tokens are in it.
            cosines = (vectors(tokens) @ table.T).astype(np.float32)[:, places]
            nearest = np.maximum.reduceat(cosines, self._sizes.cumsum() - self._sizes, axis=1)
            excess = np.maximum(nearest - nearest.mean(1, keepdims=True), 0) ** SHARPNESS
            self._excess.update(zip(tokens, excess, strict=True))

    def windows(self, instructions: set[int], *options: set[int]) -> Iterator[Window]:
        """Yields the best passages, then the others, then any samples. Each window has the short fields too."""
        yield Window(self._text(best := self._chosen(instructions, *options)))
        if len(rest := np.setdiff1d(np.arange(len(self._long)), best)):
            ends = self._sizes[rest].cumsum()
            owners = (ends - 1) * -(-ends[-1] // self._room) // ends[-1]  # Windows of like size.
            parts = [rest[owners == owner].tolist() for owner in np.unique(owners)]
            yield from (Window(self._text(part)) for part in parts)
            if 1 + len(parts) <= FEW_WINDOWS:
                yield from (Window(self._text(part), sample=True) for part in self._samples())

    def _samples(self) -> Iterator[list[int]]:
        """A few passages from the middle of each third. They share none, so one sentence sways only one of them."""
        for share in np.array_split(np.arange(len(self._long)), min(SAMPLES, len(self._long))):
            later = share[len(share) // 2 :]
            yield later[: max(1, (self._sizes[later].cumsum() <= SAMPLE_TOKENS).sum())].tolist()

    def sources(self, instructions: set[int], *options: set[int]) -> tuple[Source, ...]:
        """Where the passages of the first window stand in the state."""
        chosen = [self._long[index] for index in self._chosen(instructions, *options)]
        return tuple((passage.path, passage.span) for passage in (*chosen, *self._short))

    def _chosen(self, instructions: set[int], *options: set[int]) -> list[int]:
        by_option = np.max([self._nearness(option) for option in options], axis=0) if options else 0.0
        return self._best(self._nearness(joined(self._short)) + self._nearness(instructions) + by_option)

    def _nearness(self, query: Iterable[int]) -> Array:
        weighted = (self._excess[token] * rarity(token) for token in sorted(set(query)))
        return np.asarray(sum(weighted, np.zeros(len(self._long), np.float32)), float)

    def _best(self, nearness: Array) -> list[int]:
        # A longer passage comes near anything by chance, so the trend with length is taken out.
        length = np.log1p(self._sizes) - np.log1p(self._sizes).mean()
        score = nearness - length * (length @ nearness) / max(length @ length, 1e-6)
        padded = np.pad(score, 1, mode="edge")
        score += NEIGHBOUR_PULL * np.maximum(np.maximum(padded[:-2], padded[2:]) - score, 0)
        before, after = self._sizes.cumsum() - self._sizes, self._sizes.sum() - self._sizes.cumsum()
        score[(before < OPENING_SHARE * self._room) | (after < ENDING_SHARE * self._room)] = np.inf
        order = len(score) - 1 - np.argsort(-score[::-1].round(4), kind="stable")  # Of equals, the later.
        return sorted(order[: max(1, (self._sizes[order].cumsum() <= self._room).sum())].tolist())

    def _text(self, chosen: Iterable[int]) -> Ids:
        return beside([self._long[index] for index in chosen], self._short)
