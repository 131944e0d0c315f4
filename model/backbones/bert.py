"""BERT and RoBERTa, which most sentence encoders are. When they serve, all tokens lie in one unpadded sequence."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedConfig

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.backbones.tiles import join
from schema_head.model.packing import add_product, filler_rows
from schema_head.model.pooling import Tap
from schema_head.model.predictor import Pause, no_pause
from schema_head.render.blocks import Block, token_count


def is_bert(config: PreTrainedConfig) -> bool:
    return (
        config.model_type in ("bert", "roberta", "xlm-roberta")
        and config.hidden_act == "gelu"
        and not config.is_decoder
    )


class BertBackbone(StockBackbone):
    @property
    def _unpadded(self) -> bool:
        """A GPU does better with few, padded calls. Training needs transformers' dropout and checkpoints."""
        return self.module.device.type == "cpu" and not self.module.training

    def cost(self, blocks: Sequence[Block]) -> int:
        return token_count(blocks) if self._unpadded else super().cost(blocks)

    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause = no_pause) -> Tensor:
        if not self._unpadded or torch.is_grad_enabled():
            return super().prefill(blocks, taps, pause)
        ordered = sorted(blocks, key=lambda block: len(block.ids))
        ordered += [Block((0,))] * filler_rows(token_count(blocks))
        # Blocks of one length attend in one call, and so need no mask.
        shapes = [(len(list(own)), length) for length, own in groupby(len(block.ids) for block in ordered)]
        hidden, tapped = self._embedded(ordered), dict[Tap, Tensor]()
        for index, layer in enumerate(self.stack):
            pause()
            hidden = _layer(layer, hidden, shapes)
            if index in taps:
                tapped[index] = hidden
        tapped["final"] = hidden
        found = by_block(ordered, torch.stack([tapped[tap] for tap in taps], dim=1))
        return join([found[block] for block in blocks])

    def _embedded(self, blocks: Sequence[Block]) -> Tensor:
        table: Any = self.text_model.embeddings
        ids = [token for block in blocks for token in block.ids]
        places = [place for block in blocks for place in _places(block, table.position_embeddings.padding_idx)]
        summed = table.word_embeddings(torch.tensor(ids)) + table.token_type_embeddings.weight[0]
        embedded: Tensor = table.LayerNorm(summed + table.position_embeddings(torch.tensor(places)))
        return embedded


def _places(block: Block, padding: int | None) -> Sequence[int]:
    """RoBERTa counts from after its padding index, and does not count a token that has that index."""
    if padding is None:
        return range(len(block.ids))
    count = padding
    return [padding if token == padding else (count := count + 1) for token in block.ids]


def _layer(layer: Any, hidden: Tensor, shapes: Sequence[tuple[int, int]]) -> Tensor:
    """One layer, on runs of blocks. `shapes` gives each run's count of blocks, and their length."""
    attention, output = layer.attention.self, layer.attention.output
    sizes, heads = [count * length for count, length in shapes], attention.num_attention_heads
    parts = (product(hidden).split(sizes) for product in (attention.query, attention.key, attention.value))
    mixed = []
    for shape, *own in zip(shapes, *parts, strict=True):
        q, k, v = (part.view(*shape, heads, -1).transpose(1, 2) for part in own)
        mixed.append(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(len(own[0]), -1))
    hidden = output.LayerNorm(add_product(output.dense, join(mixed), hidden))
    inner = functional.gelu(layer.intermediate.dense(hidden))
    result: Tensor = layer.output.LayerNorm(add_product(layer.output.dense, inner, hidden))
    return result
