"""Keeps the windows of recent states from one request to the next."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from torch import Tensor

from render.blocks import Block, Ids, token_count


@dataclass(frozen=True)
class Window:
    layers: Sequence[tuple[Tensor, Tensor]]  # Each layer's keys and values, which questions attend to.
    features: Tensor


class StateCache:
    """The least recently used go first. A `reader` names whatever else decides a window's numbers."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._tokens = capacity, 0
        self._windows: OrderedDict[tuple[Hashable, Ids], Window] = OrderedDict()

    def find(self, reader: Hashable, blocks: Sequence[Block]) -> dict[Block, Window]:
        found = {
            block: self._windows[reader, block.ids]
            for block in blocks
            if block.window and (reader, block.ids) in self._windows
        }
        for block in found:
            self._windows.move_to_end((reader, block.ids))
        return found

    def admit(self, new: Sequence[Block], found: Sequence[Block]) -> list[Block]:
        """The new windows that fit beside the found ones. Room is made now, so that the bound holds during the pass."""
        spare = self._capacity - sum(map(len, {block.ids for block in found}))
        windows = {block.ids: block for block in new if block.window}.values()
        admitted = [block for block in windows if (spare := spare - len(block.ids)) >= 0]
        self._make_room(token_count(admitted))
        return admitted

    def _make_room(self, tokens: int) -> None:
        while self._tokens + tokens > self._capacity:
            (_, ids), _ = self._windows.popitem(last=False)
            self._tokens -= len(ids)

    def add(self, reader: Hashable, block: Block, window: Window) -> None:
        """A pass that ran during this one's pauses may have added the window, or taken its room."""
        if (reader, block.ids) not in self._windows:
            self._make_room(len(block.ids))
            self._windows[reader, block.ids] = window
            self._tokens += len(block.ids)
