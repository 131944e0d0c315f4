"""A full-attention causal model, which shares a parent through transformers' key/value cache.

The parents are one padded batch. Each parent's children then go on in that parent's row, end to end under a mask
that keeps them apart, so the cache is never copied for a child.
"""

from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from schema_head.model.backbones.stock import Row, StockBackbone, like_lengths
from schema_head.model.pooling import Tap
from schema_head.model.predictor import Pause, no_pause
from schema_head.render.blocks import Block, Sharing

# Architectures known to take their positions from `position_ids` and to obey a given mask. Each has a test.
SHARING_TYPES = frozenset({"gemma", "gpt2", "granite", "llama", "ministral3", "mistral", "qwen2", "qwen3"})
# Children fill a row up to this many tokens. Beyond it, attention to masked siblings costs more than another pass.
ROW_TOKENS = 1024


def can_share(backbone: StockBackbone) -> bool:
    config = backbone.config
    return (
        config.model_type in SHARING_TYPES
        and not any(DynamicCache(config=config).is_sliding)
        and not getattr(config, "use_bidirectional_attention", False)
        and getattr(config, "is_causal", True)
        and not backbone.rescales_positions
    )


class CausalBackbone(StockBackbone):
    sharing = Sharing.PREFIX

    def cost(self, blocks: Sequence[Block]) -> int:
        parents, passes = _schedule(blocks)
        if not passes:
            return super().cost(blocks)
        widths = (max(sum(len(block.ids) for block in row) for row in rows) for rows in passes)
        return len(parents) * (max(len(parent.ids) for parent in parents) + sum(widths))

    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause = no_pause) -> Tensor:
        parents, passes = _schedule(blocks)
        cache = DynamicCache(config=self.config)
        caching = {"cache": cache, "use_cache": True} if passes else {}
        found: dict[Block, Tensor] = {}

        def read(rows: Sequence[Row], inputs: dict[str, Tensor]) -> None:
            with self.pausing(pause):
                padded = self.run(taps, **caching, **inputs)
            for row, features in zip(rows, padded, strict=True):
                lengths = [len(block.ids) for block in row]
                found.update(zip(row, features[: sum(lengths)].split(lengths), strict=True))

        for batch in [parents] if passes else like_lengths(parents):
            first = [[parent] for parent in batch]
            inputs = self.inputs(first)
            # No token sees the padding after it anyway, and attention is quicker without a mask.
            in_parent = inputs.pop("attention_mask").bool()
            read(first, inputs)
        for rows in passes:
            children = self._children(rows, in_parent)
            read(rows, children)
            cache.crop(-children["position_ids"].shape[1])
        return torch.cat([found[block] for block in blocks])

    def _children(self, rows: Sequence[Row], in_parent: Tensor) -> dict[str, Tensor]:
        places = [[position for block in row for position in range(block.start, block.stop)] for row in rows]
        owners = [[index for index, block in enumerate(row, 1) for _ in block.ids] for row in rows]
        positions, owner = (
            pad_sequence([torch.tensor(row, dtype=torch.long) for row in part], batch_first=True).to(self.device)
            for part in (places, owners)
        )
        own = (owner[:, :, None] == owner[:, None, :]).tril()
        visible = torch.cat([in_parent[:, None, :].expand(-1, owner.shape[1], -1), own], dim=2)[:, None]
        mask = torch.zeros_like(visible, dtype=self.module.dtype).masked_fill_(~visible, -torch.inf)
        return self.inputs(rows) | {"attention_mask": mask, "position_ids": positions}


def _schedule(blocks: Sequence[Block]) -> tuple[list[Block], list[tuple[Row, ...]]]:
    """The parents, and for each further pass the children in each parent's row."""
    rows_of: dict[Block, list[list[Block]]] = {block: [] for block in blocks if not block.parents}
    for block in blocks:
        if block.parents:
            (parent,) = block.parents
            rows = rows_of[parent]
            if not rows or sum(len(child.ids) for child in (*rows[-1], block)) > ROW_TOKENS:
                rows.append([])
            rows[-1].append(block)
    return list(rows_of), list(zip_longest(*rows_of.values(), fillvalue=()))
