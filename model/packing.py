"""Linear layers whose weights lie in the order that oneDNN reads them, for inference on x86 processors."""

import platform
from collections import Counter

import torch
from torch import Tensor, nn

from schema_head.model.runtime import discard

SMALLEST_WEIGHT = 2**17  # Below this many elements, the call costs more than it saves.
TYPICAL_ROWS = 256
_OPERATORS = (
    "_reorder_linear_weight",
    "_linear_pointwise",
    "_is_mkldnn_bf16_supported",
)  # Private, so torch may drop them.


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.weight: Tensor = torch.ops.mkldnn._reorder_linear_weight(layer.get_parameter("weight").data, TYPICAL_ROWS)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return output

    def gelu(self, x: Tensor) -> Tensor:
        """The tanh form, applied to each tile of the product while it is in the cache."""
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "gelu", [], "tanh")
        return output

    def combine(self, x: Tensor, operation: str, other: Tensor) -> Tensor:
        """The product, and then "add" or "mul" with `other`."""
        output: Tensor = torch.ops.mkldnn._linear_pointwise.binary(x, other, self.weight, self.bias, operation)
        return output


def pack_linears(module: nn.Module) -> None:
    """For good: packed layers cannot be trained, saved or moved, and the layers that they replace are spoiled."""
    if not torch.backends.mkldnn.is_available() or platform.machine() not in ("x86_64", "AMD64"):
        return
    if not all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS):
        return
    types = [torch.float32] + [torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()
    names = [
        name
        for name, layer in module.named_modules()
        if type(layer) is nn.Linear and "lora_" not in name
        if layer.weight.is_cpu and layer.weight.dtype in types and layer.weight.numel() >= SMALLEST_WEIGHT
    ]
    uses = Counter(weight.data_ptr() for _, weight in module.named_parameters(remove_duplicate=False))
    tied = {address for address, count in uses.items() if count > 1}
    for name in names:
        layer = module.get_submodule(name)
        module.set_submodule(name, PackedLinear(layer))
        if (weight := layer.get_parameter("weight")).data_ptr() not in tied:
            discard(weight)
    if names:  # The other weights would keep the whole snapshot mapped, and so in memory beside its packed copy.
        for parameter in module.parameters():
            parameter.data = parameter.data.clone()
