"""A T5 encoder that shares blocks.

The stock forward takes no positions and builds one dense bias over the whole input, 3.2 GB at 8,192 tokens.
Here all tokens lie in one unpadded sequence, and attention runs in tiles that hold only the keys which they can see.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel

from model.backbones.base import Backbone, Sharing
from model.head import Tap
from render.blocks import Block, Prompt

# Small blocks share a tile up to this many queries: more wastes work on masked pairs, fewer on calls.
TILE_QUERIES = 256
# Query-key pairs whose bias is kept from layer to layer (200 MB at 12 heads). The rest is built again in each.
KEPT_BIAS_PAIRS = 2**22
# Rows in one feed-forward call, which bounds its intermediate tensors.
FEED_FORWARD_ROWS = 2048


@dataclass(frozen=True)
class _Tile:
    queries: tuple[tuple[Block, range], ...]  # Consecutive runs of the sequence, each within one block.
    keys: tuple[Block, ...]

    @property
    def height(self) -> int:
        return sum(len(run) for _, run in self.queries)

    @property
    def pairs(self) -> int:
        return self.height * sum(len(block.ids) for block in self.keys)


class T5Backbone(Backbone):
    sharing = Sharing.WINDOWS

    def __init__(self, module: PreTrainedModel) -> None:
        super().__init__(module)
        self._encoder: Any = module.encoder
        self._reach: int = self.config.relative_attention_max_distance

    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap]) -> Tensor:
        hidden = self._encoder.embed_tokens(
            torch.tensor([t for block in blocks for t in block.ids], device=self.device)
        )
        lengths = [len(block.ids) for block in blocks]
        tiles = list(_tiles(blocks))
        heights = [tile.height for tile in tiles]
        by_distance = self._bias_by_distance()
        kept, pairs = {}, 0
        for tile in tiles:
            if (pairs := pairs + tile.pairs) <= KEPT_BIAS_PAIRS:
                kept[tile] = self._bias(tile, by_distance)

        def run(layer: Any, hidden: Tensor) -> Tensor:
            attend, feed_forward = layer.layer
            attention, normed = attend.SelfAttention, attend.layer_norm(hidden)
            q, k, v = (
                project(normed).unflatten(1, (attention.n_heads, -1))
                for project in (attention.q, attention.k, attention.v)
            )
            keys, values = (dict(zip(blocks, part.split(lengths), strict=True)) for part in (k, v))
            mixed = [
                _attend(
                    queries,
                    torch.cat([keys[block] for block in tile.keys]),
                    torch.cat([values[block] for block in tile.keys]),
                    kept[tile] if tile in kept else self._bias(tile, by_distance),
                )
                for tile, queries in zip(tiles, q.split(heights), strict=True)
            ]
            hidden = hidden + attention.o(torch.cat(mixed))
            return torch.cat([feed_forward(rows) for rows in hidden.split(FEED_FORWARD_ROWS)])

        tapped: dict[Tap, Tensor] = {}
        for index, layer in enumerate(self._encoder.block):
            hidden = checkpoint(run, layer, hidden, use_reentrant=False) if self.checkpointing else run(layer, hidden)
            if index in taps:
                tapped[index] = hidden
        tapped["final"] = self._encoder.final_layer_norm(hidden)
        return torch.stack([tapped[tap] for tap in taps], dim=1)

    def cost(self, blocks: Sequence[Block]) -> int:
        return sum(len(block.ids) for block in blocks)

    def _bias_by_distance(self) -> Tensor:
        """[heads, 2 * reach + 2]: each distance from -reach to reach, past which the bias is constant; then a mask."""
        size = self._reach + 1
        square: Tensor = self._encoder.block[0].layer[0].SelfAttention.compute_bias(size, size)[0]
        table = torch.cat([square[:, -1, :-1], square[:, 0, :]], dim=1)
        return functional.pad(table, (0, 1), value=-torch.inf)

    def _bias(self, tile: _Tile, by_distance: Tensor) -> Tensor:
        key_positions = torch.cat([torch.arange(block.start, block.stop) for block in tile.keys])
        lengths = torch.tensor([len(block.ids) for block in tile.keys])
        rows = []
        for block, run in tile.queries:
            distance = key_positions - (block.start + torch.arange(run.start, run.stop))[:, None]
            visible = torch.tensor([key is block or key in block.parents for key in tile.keys])
            column = distance.clamp(-self._reach, self._reach) + self._reach
            rows.append(column.masked_fill(~visible.repeat_interleave(lengths), 2 * self._reach + 1))
        columns = torch.cat(rows).to(self.device)
        return by_distance.gather(1, columns.view(1, -1).expand(len(by_distance), -1)).view(-1, *columns.shape)

    def prefill_rows(self, prompts: Sequence[Prompt], taps: Sequence[Tap]) -> list[Tensor]:
        rows = [torch.tensor(prompt.ids, device=self.device) for prompt in prompts]
        hidden = self._encoder.embed_tokens(pad_sequence(rows, batch_first=True))
        bias = torch.stack([self._dense_bias(prompt, hidden.shape[1]) for prompt in prompts])
        states: dict[Tap, Tensor] = {}
        for index, layer in enumerate(self._encoder.block):
            states[index] = hidden = layer(hidden, position_bias=bias)[0]
        states["final"] = self._encoder.final_layer_norm(hidden)
        features = torch.stack([states[tap] for tap in taps], dim=2)
        return [padded[: len(row)] for padded, row in zip(features, rows, strict=True)]

    def _dense_bias(self, prompt: Prompt, width: int) -> Tensor:
        """The stock bias at the row's positions, masked to what each block sees. Padding sees only itself."""
        positions, owner = torch.zeros(width, dtype=torch.long), -torch.arange(1, width + 1)
        at = 0
        for index, block in enumerate(prompt.blocks):
            positions[at : at + len(block.ids)] = torch.arange(block.start, block.stop)
            owner[at : at + len(block.ids)] = index
            at += len(block.ids)
        visible = owner[:, None] == owner
        for index, block in enumerate(prompt.blocks):
            for parent in block.parents:
                visible |= (owner == index)[:, None] & (owner == prompt.blocks.index(parent))
        stock: Tensor = self._encoder.block[0].layer[0].SelfAttention.compute_bias(width, width)[0]
        return stock[:, positions[:, None], positions].masked_fill(~visible.to(self.device), -torch.inf)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Inputs are [tokens, heads, width]. T5 does not scale its attention scores."""
    q, k, v = (part.transpose(0, 1) for part in (queries, keys, values))
    if q.dtype == torch.bfloat16 and q.is_cpu:  # There, plain products take half the time of the fused kernel.
        mixed = torch.baddbmm(bias.to(q.dtype), q, k.mT).softmax(-1) @ v
    else:
        mixed = functional.scaled_dot_product_attention(q[None], k[None], v[None], bias[None], scale=1.0)[0]
    return mixed.transpose(0, 1).flatten(1)


def _tiles(blocks: Sequence[Block]) -> Iterator[_Tile]:
    runs: list[tuple[Block, range]] = []
    height = 0
    for block in blocks:
        for start in range(0, len(block.ids), TILE_QUERIES):
            run = range(start, min(start + TILE_QUERIES, len(block.ids)))
            if height + len(run) > TILE_QUERIES:
                yield _tile(runs)
                runs, height = [], 0
            runs.append((block, run))
            height += len(run)
    yield _tile(runs)


def _tile(runs: Sequence[tuple[Block, range]]) -> _Tile:
    return _Tile(tuple(runs), tuple(dict.fromkeys(key for block, _ in runs for key in (*block.parents, block))))
