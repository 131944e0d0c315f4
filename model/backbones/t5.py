"""A T5 encoder that shares blocks.

The stock forward takes no positions and builds one dense bias over the whole input, 3.2 GB at 8,192 tokens.
Here all tokens lie in one unpadded sequence, and attention runs in tiles.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from schema_head.model.backbones.base import Backbone, by_block
from schema_head.model.backbones.stems import apart_from_stems
from schema_head.model.backbones.tiles import TiledAttention, join
from schema_head.model.backbones.watching import WATCHED_SHARE, Watcher
from schema_head.model.int8 import Int8Linear
from schema_head.model.packing import PackedLinear, add_product, filler_rows
from schema_head.model.pooling import Tap
from schema_head.model.predictor import Pause, no_pause
from schema_head.render.blocks import Block, Sharing, token_count

# Rows in one feed-forward call, which bounds its intermediate tensors.
FEED_FORWARD_ROWS = 2048

_Fusing = PackedLinear | Int8Linear


class T5Backbone(Backbone):
    sharing = Sharing.WINDOWS

    def __init__(self, module: PreTrainedModel) -> None:
        super().__init__(module)
        self._encoder: Any = module.encoder

    @property
    def _first(self) -> Any:
        """The attention that holds every layer's position bias."""
        return self._encoder.block[0].layer[0].SelfAttention

    @property
    def mixes_requests(self) -> bool:
        return True  # Nothing is padded, and on a CPU no tile holds two requests.

    def cost(self, blocks: Sequence[Block]) -> int:
        return token_count(blocks)

    def prefill(
        self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause = no_pause, watcher: Watcher | None = None
    ) -> Tensor:
        shared = max((block.stem.layers for block in blocks if block.stem), default=0)
        lower, places = apart_from_stems(blocks) if shared else (blocks, slice(None))
        ids = torch.tensor([token for block in lower for token in block.ids], device=self.device)
        tapped: dict[Tap, Tensor] = {}

        def below() -> Tensor:
            """The upper layers' input. No name holds it here, so that it is freed after the first of them."""
            if not shared:
                embedded: Tensor = self._encoder.embed_tokens(ids)
                return embedded
            hidden, own = self._run(range(shared), lower, self._encoder.embed_tokens(ids), taps, pause)
            tapped.update({tap: features[places] for tap, features in own.items()})
            return hidden[places]

        hidden, above = self._run(range(shared, self.layers), blocks, below(), taps, pause, watcher)
        tapped |= {**above, "final": self._encoder.final_layer_norm(hidden)}
        return torch.stack([tapped[tap] for tap in taps], dim=1)

    def _run(
        self,
        layers: range,
        blocks: Sequence[Block],
        hidden: Tensor,
        taps: Sequence[Tap],
        pause: Pause,
        watcher: Watcher | None = None,
    ) -> tuple[Tensor, dict[Tap, Tensor]]:
        """Takes the blocks' tokens through these layers. Returns their output, and that of each tapped layer."""
        count = len(hidden)
        if filler := filler_rows(count):
            blocks, hidden = [*blocks, Block((0,) * filler)], torch.cat([hidden, hidden[:1].expand(filler, -1)])
        dtype = torch.float32 if self.int8 else self._first.q.weight.dtype
        mix = TiledAttention(blocks, self._first.relative_attention_bias(self._buckets).T.to(dtype), pause)

        def attend(layer: Any, hidden: Tensor) -> Tensor:
            attention, normed = layer.SelfAttention, _norm(layer.layer_norm, hidden, dtype)
            q, k, v = (getattr(attention, part)(normed).unflatten(1, (attention.n_heads, -1)) for part in "qkv")
            del normed  # On the longest requests, each such tensor is 40 MB.
            if watcher and index + 1 > (1 - WATCHED_SHARE) * self.layers:
                watcher.see(by_block(blocks, q), by_block(blocks, k), mix.bias_at)
            return add_product(attention.o, mix(q, by_block(blocks, k), by_block(blocks, v)), hidden)

        tapped: dict[Tap, Tensor] = {}
        for index in layers:
            hidden = self.run_layer(index, hidden, attend, dtype, pause)
            pause()
            if index in taps:
                tapped[index] = hidden[:count]
        return hidden[:count], tapped

    def run_layer(
        self, index: int, hidden: Tensor, attend: Callable[..., Tensor], dtype: torch.dtype, pause: Pause
    ) -> Tensor:
        first, second = self._encoder.block[index].layer
        parts = []
        for rows in attend(first, hidden).split(FEED_FORWARD_ROWS):
            pause()
            parts.append(self._feed_forward(second, rows, dtype))
        return join(parts)

    def _feed_forward(self, layer: Any, hidden: Tensor, dtype: torch.dtype) -> Tensor:
        dense, normed = layer.DenseReluDense, _norm(layer.layer_norm, hidden, dtype)
        gated = self.config.is_gated_act and self.config.dense_act_fn == "gelu_pytorch_tanh"
        if gated and all(isinstance(part, _Fusing) for part in (dense.wi_0, dense.wi_1, dense.wo)):
            return add_product(dense.wo, dense.wi_1.combine(normed, "mul", dense.wi_0.gelu(normed)), hidden)
        return torch.add(hidden, dense(normed))

    @cached_property
    def _buckets(self) -> Tensor:
        """The row of the bias table for each distance, up to that from which it no longer changes."""
        count, reach = self.config.relative_attention_num_buckets, self.config.relative_attention_max_distance
        with torch.inference_mode(False):
            distances = torch.arange(-reach, reach + 1, device=self.device)
            buckets: Tensor = self._first._relative_position_bucket(distances, True, count, reach)
        return buckets


def _norm(layer: Any, hidden: Tensor, dtype: torch.dtype) -> Tensor:
    """The stock norm, in fewer passes over memory and in the type of the products that follow."""
    length = torch.linalg.vector_norm(hidden, dim=1, keepdim=True, dtype=torch.float32)
    scale = torch.full_like(length, layer.variance_epsilon).addcmul_(length, length, value=1 / hidden.shape[1]).rsqrt_()
    return (hidden * scale).to(dtype).mul_(layer.weight.to(dtype))
