"""A causal model whose cache cannot be cut back to a parent: one with sliding windows or a recurrent state.

Each child goes on from a copy of its parent's cache, in a pass of its own.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor
from transformers import DynamicCache

from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.pooling import Tap
from schema_head.model.predictor import Pause, no_pause
from schema_head.render.blocks import Block, Sharing, token_count


def rounding(precision: str) -> float:
    """How far rounding may move a vector in this precision, as a share of its length."""
    return 1e-3 if precision == "float32" else 0.06


class CopyingBackbone(StockBackbone):
    sharing = Sharing.PREFIX

    def cost(self, blocks: Sequence[Block]) -> int:
        return token_count(blocks)

    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause = no_pause) -> Tensor:
        def read(block: Block, cache: DynamicCache) -> Tensor:
            ids = torch.tensor([block.ids], device=self.device)
            with self.pausing(pause):
                return self.run(taps, input_ids=ids, cache=cache, use_cache=True)[0]

        found: dict[Block, Tensor] = {}
        for parent in (block for block in blocks if not block.parents):
            found[parent] = read(parent, cache := DynamicCache(config=self.config))
            found |= {block: read(block, copy.deepcopy(cache)) for block in blocks if parent in block.parents}
        return torch.cat([found[block] for block in blocks])

    @torch.no_grad()
    def is_exact(self) -> bool:
        """Whether going on from a copied cache equals reading the text whole. In some architectures it does not."""
        parent = Block(tuple(range(20, 36)))
        child = Block(tuple(range(40, 46)), parent.stop, (parent,))
        whole = super().prefill([Block(parent.ids + child.ids)], ["final"])[parent.stop :].float()
        with suppress(Exception):
            gap = self.prefill([parent, child], ["final"])[parent.stop :].float() - whole
            return bool(gap.norm() <= rounding(self.precision) * whole.norm()) and not self.rescales_positions
        return False
