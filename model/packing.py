"""Linear layers whose weights lie in the order that oneDNN reads them, for inference on x86 processors."""

import platform
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn

from schema_head.model.runtime import discard

SMALLEST_WEIGHT = 2**17  # Below this many elements, the call costs more than it saves.
TYPICAL_ROWS = 256
MOST_FILLER = 32


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.weight: Tensor = torch.ops.mkldnn._reorder_linear_weight(layer.get_parameter("weight").data, TYPICAL_ROWS)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return output

    def gelu(self, x: Tensor) -> Tensor:
        """The product, with GELU's tanh form applied to each tile while it is in the cache."""
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "gelu", [], "tanh")
        return output

    def combine(self, x: Tensor, operation: str, other: Tensor) -> Tensor:
        """The product, and then "add" or "mul" with `other`."""
        output: Tensor = torch.ops.mkldnn._linear_pointwise.binary(x, other, self.weight, self.bias, operation)
        return output


def add_product(layer: Any, x: Tensor, residual: Tensor) -> Tensor:
    """Adds a linear layer's output to `residual`, in the same step if it is one of ours."""
    output: Tensor = layer.combine(x, "add", residual) if hasattr(layer, "combine") else residual + layer(x)
    return output


def filler_rows(count: int) -> int:
    """The rows that round a count up to one of 16 in each doubling. oneDNN compiles kernels for each new count."""
    return -count % min(MOST_FILLER, 1 << max(0, count.bit_length() - 5))


def has_operators(library: object, *names: str) -> bool:
    """Whether these oneDNN operators can be used. They are private to torch, which may drop them."""
    on_x86 = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
    return on_x86 and all(hasattr(library, name) for name in names)


def pack_linears(module: nn.Module) -> None:
    if not has_operators(torch.ops.mkldnn, "_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported"):
        return
    types = [torch.float32] + [torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()
    layers = [
        layer
        for layer in module.modules()
        if type(layer) is nn.Linear
        if layer.weight.is_cpu and layer.weight.dtype in types and layer.weight.numel() >= SMALLEST_WEIGHT
    ]
    replace_layers(module, layers, PackedLinear)


def replace_layers(module: nn.Module, layers: Collection[nn.Module], make: Callable[[nn.Module], nn.Module]) -> None:
    """Replaces the layers, except adapters' own. The module can then no longer be trained, saved or moved."""
    names = [name for name, layer in module.named_modules() if layer in layers and "lora_" not in name]
    uses = Counter(weight.data_ptr() for _, weight in module.named_parameters(remove_duplicate=False))
    tied = {address for address, count in uses.items() if count > 1}
    for name in names:
        layer = module.get_submodule(name)
        module.set_submodule(name, make(layer))
        if (weight := layer.get_parameter("weight")).data_ptr() not in tied:
            discard(weight)
    if names:  # The other weights would keep the whole snapshot mapped, and so in memory beside its packed copy.
        for parameter in module.parameters():
            parameter.data = parameter.data.clone()
