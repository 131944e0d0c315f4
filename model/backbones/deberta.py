"""Speeds up a DeBERTa whose weights will not change. On a short text, most of its work is the same for every text."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from schema_head.model.packing import pack_linears


@torch.no_grad()
def lay_out_deberta(module: Any) -> None:
    """Packs the weights, and has each layer project the table of relative positions only once."""
    pack_linears(module)
    if (table := module.encoder.get_rel_embedding()) is None:
        return
    module.encoder.get_rel_embedding = lambda: table
    for name, layer in module.encoder.layer.named_modules():
        if name.endswith(("query_proj", "key_proj")):
            _remember(layer, table)


def _remember(layer: nn.Module, table: Tensor) -> None:
    product: Callable[[Tensor], Tensor] = layer.forward
    kept: list[Tensor] = []

    def forward(x: Tensor) -> Tensor:
        if x.data_ptr() != table.data_ptr():
            return product(x)
        if not kept:
            kept.append(product(x))
        return kept[0]

    layer.forward = forward
