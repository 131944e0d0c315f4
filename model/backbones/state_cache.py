"""Keeps the windows of recent states from one request to the next."""

from collections import OrderedDict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.t5 import Memory, T5Backbone
from schema_head.model.head import Tap
from schema_head.model.predictor import Pause
from schema_head.render.blocks import Block, Ids, token_count


@dataclass(frozen=True)
class _Window:
    layers: list[tuple[Tensor, Tensor]]
    features: Tensor


class StateCache:
    """The least recently used go first."""

    def __init__(self, backbone: T5Backbone, capacity: int) -> None:
        self._backbone, self._capacity, self._tokens = backbone, capacity, 0
        self._windows: OrderedDict[tuple[Hashable, Ids], _Window] = OrderedDict()

    def prefill(
        self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause, adapter: str | None
    ) -> tuple[Tensor, Collection[Block]]:
        """What the backbone's `prefill` gives under that adapter, and the blocks that were not computed."""
        reader, windows = (adapter, *taps), self._windows
        found = {block: windows[key] for block in blocks if block.window and (key := (reader, block.ids)) in windows}
        for block in found:
            windows.move_to_end((reader, block.ids))
        new, given = [block for block in blocks if block not in found], {b: one.layers for b, one in found.items()}
        kept: Memory = {block: [] for block in self._admit(new, found)}
        features = by_block(new, self._backbone.read(new, taps, pause, given, kept))
        for block, layers in kept.items():
            # A pass that ran during this one's pauses may have added the window, or taken its room.
            if (reader, block.ids) not in windows:
                self._make_room(len(block.ids))
                windows[reader, block.ids] = _Window(layers, features[block].clone())
                self._tokens += len(block.ids)
        return torch.cat([found[block].features if block in found else features[block] for block in blocks]), found

    def _admit(self, new: Sequence[Block], found: Collection[Block]) -> list[Block]:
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
