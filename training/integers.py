"""A backbone's frozen layers multiply in 8-bit integers while it trains, both forward and backward."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from schema_head.model.int8 import Inputs, Int8Linear


class _Frozen:
    """Stands in for a linear layer's forward pass. The layer keeps its own weights, and they get no gradient."""

    def __init__(self, layer: nn.Linear, inputs: Inputs) -> None:
        self._layer, self.product = layer, Int8Linear(layer, inputs)

    @cached_property
    def transposed(self) -> Int8Linear:
        """The product that takes a gradient back. A layer below every adapter never needs it."""
        back = nn.Linear(self._layer.out_features, self._layer.in_features, bias=False, device="meta")
        back.weight = nn.Parameter(self._layer.weight.T.contiguous(), requires_grad=False)
        return Int8Linear(back, Inputs())

    def __call__(self, x: Tensor) -> Tensor:
        output: Tensor = _Product.apply(x, self)  # type: ignore[no-untyped-call]
        return output


class _Product(torch.autograd.Function):
    """Rounding has no useful gradient, so the backward pass is that of the unrounded product."""

    @staticmethod
    def forward(context: Any, x: Tensor, frozen: _Frozen) -> Tensor:
        context.frozen = frozen
        return frozen.product.forward(x).detach()  # An adapter adds to it in place, which a view would forbid.

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.frozen.transposed.forward(gradients[0]), None


def multiply_in_int8(stack: Sequence[nn.Module]) -> None:
    inputs = Inputs()
    for part in stack:
        for name, layer in part.named_modules():
            if type(layer) is nn.Linear and "lora_" not in name:
                layer.forward = _Frozen(layer, inputs)  # type: ignore[assignment]
