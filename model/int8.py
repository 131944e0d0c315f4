"""Linear layers that multiply in 8-bit integers, for inference on x86 processors.

Weights have a scale for each output, and inputs one for each token. Both are first turned by the same orthogonal
matrix, which leaves their product as it is but spreads an outlier over its neighbours.
Language models have inputs that are large for every token. Those are also smoothed: scaled down, and their weights up.
And they are turned a second time, across the first turn's groups.
"""

import functools
import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from schema_head.model.int8_cache import Int8Cache, Rounded
from schema_head.model.packing import TYPICAL_ROWS, has_operators, replace_layers
from schema_head.protocol import SetupError

TURNED = 32  # The neighbouring inputs that are mixed.
TURNED_GROUPS = 64  # The groups of those that a second turn mixes.
LARGEST, ZERO = 127, 128  # Inputs are unsigned, because oneDNN is a thousand times slower on signed ones without AMX.
CHUNK = 2**18  # Elements that are rounded at a time, so that the steps between stay in the processor's cache.
SMOOTHING_FLOOR = 0.3  # Of the usual input's mean square. An input may be quiet in a short sample only.
_GELU = -2 * (2 / torch.pi) ** 0.5


def has_int8(device: torch.device) -> bool:
    operators = has_operators(torch.ops.onednn, "qlinear_prepack", "qlinear_pointwise")
    return device.type == "cpu" and operators and bool(torch.cpu.get_capabilities().get("avx2"))


@functools.cache
def _hadamard(width: int, most: int) -> Tensor:
    """The largest Hadamard matrix whose size divides the width. It stretches a vector by the root of that size."""
    with torch.inference_mode(False):
        matrix = torch.ones(1, 1)
        while len(matrix) < most and width % (2 * len(matrix)) == 0:
            matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix


def _turns(width: int, *, twice: bool) -> tuple[Tensor, Tensor]:
    within = _hadamard(width, TURNED)
    return within, _hadamard(width // len(within), TURNED_GROUPS if twice else 1)


def _turned(rows: Tensor, factors: Tensor | None) -> Tensor:
    within, across = _turns(rows.shape[1], twice=factors is not None)
    turned = torch.mm((rows.float() if factors is None else rows * factors).reshape(-1, len(within)), within)
    return (turned if len(across) == 1 else across @ turned.view(-1, len(across), len(within))).view(rows.shape)


def _rounded(rows: Tensor, factors: Tensor | None, *, in_pairs: bool) -> tuple[Tensor, Tensor]:
    """The rows, times `factors` and turned, as integers; and each row's scale.

    Without VNNI, two neighbouring products are summed in 16 bits. `in_pairs` keeps the sum of two such weights within
    128, so that no input can saturate it, and every processor computes the same integers.
    """
    whole, scales = torch.empty(rows.shape, dtype=torch.int8), torch.empty(len(rows), 1)
    step = max(1, CHUNK // rows.shape[1])
    for part, integers, scale in zip(rows.split(step), whole.split(step), scales.split(step), strict=True):
        turned = _turned(part, factors)
        torch.maximum(turned.amax(1, keepdim=True), turned.amin(1, keepdim=True).neg_(), out=scale)
        if in_pairs:
            sums = turned[:, :-1:2] + turned[:, 1::2]
            torch.maximum(scale, sums.abs_().amax(1, keepdim=True), out=scale)
        integers.copy_(turned.div_(scale.div_(LARGEST).clamp_min_(1e-30)).round_())
    return whole, scales


def _rounded_weight(layer: nn.Module, smoothing: Tensor | None) -> Rounded:
    weight = layer.get_parameter("weight").data
    weight = weight.T if isinstance(layer, Conv1D) else weight
    return Rounded(*_rounded(weight, None if smoothing is None else 1 / smoothing, in_pairs=True), smoothing)


class Inputs:
    """Rounds a tensor once for the layers that read it in turn, as a query's, a key's and a value's do."""

    def __init__(self) -> None:
        self._last: tuple[weakref.ref[Tensor], Tensor | None, Tensor, Tensor] | None = None

    def __call__(self, x: Tensor, smoothing: Tensor | None) -> tuple[Tensor, Tensor]:
        if not (last := self._last) or last[0]() is not x or last[1] is not smoothing:
            if not x.is_floating_point():
                raise TypeError("this architecture casts its numbers to the type of its weights.")
            integers, scales = _rounded(x.reshape(-1, x.shape[-1]), smoothing, in_pairs=False)
            last = self._last = weakref.ref(x), smoothing, integers.view(torch.uint8).bitwise_xor_(ZERO), scales
        return last[2:]


class Int8Linear(nn.Module):
    """A linear layer in int8. It avoids fused multiply-adds, whose rounding depends on a row's place in a batch."""

    def __init__(self, layer: nn.Module, inputs: Inputs, rounded: Rounded | None = None) -> None:
        super().__init__()
        integers, scales, self._smoothing = rounded or _rounded_weight(layer, None)
        width = integers.shape[1]
        self.weight: Tensor = torch.ops.onednn.qlinear_prepack(integers, [TYPICAL_ROWS, width])
        self.bias, self._inputs = layer.bias, inputs
        stretch = math.prod(map(len, _turns(width, twice=self._smoothing is not None)))
        self._scales, self._zeros = scales[:, 0] / stretch, torch.zeros(1, dtype=torch.int32)

    def forward(self, x: Tensor) -> Tensor:
        integers, scales = self._inputs(x, self._smoothing)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, ZERO, self.weight, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scales)
        if isinstance(self.bias, Tensor):
            output += self.bias
        return output.view(*x.shape[:-1], -1)

    def gelu(self, x: Tensor) -> Tensor:
        """The product, and then GELU's tanh form. torch's own kernel rounds the last few elements differently."""
        output = self.forward(x)
        for rows in output.split(max(1, CHUNK // output.shape[1])):
            # The same function as a sigmoid, since exp takes a third of the time of tanh.
            rows /= (rows * rows).mul_(0.044715 * _GELU).add_(_GELU).mul_(rows).exp_().add_(1)
        return output

    def combine(self, x: Tensor, operation: str, other: Tensor) -> Tensor:
        """The product, and then "add" or "mul" with `other`."""
        return self.forward(x).add_(other) if operation == "add" else self.forward(x).mul_(other)


_Made = dict[nn.Module, Int8Linear]


def quantise(
    module: nn.Module,
    stack: Sequence[nn.Module],
    sample: Callable[[], object] | None = None,
    cache: Int8Cache | None = None,
) -> None:
    """Replaces the linear layers within `stack`. All else in the module computes in float32.

    `sample` runs the module on some text, from which the layers learn how to smooth their inputs.
    With a `cache`, that is done only once.
    """
    if not any(map(_linears, stack)):
        raise SetupError(f"--dtype int8 finds no layers to work on in a {type(module).__name__}. Use another type.")
    inputs, layers = Inputs(), {layer for part in stack for layer in _linears(part)}
    for parameter in set(module.parameters()) - {layer.get_parameter("weight") for layer in layers}:
        parameter.data = parameter.data.float()
    names = {layer: name for name, layer in module.named_modules() if layer in layers}
    made = _made_before(names, cache, inputs) if cache else {}
    if sample and not made:
        made = _made_in_passing(names, sample, inputs, cache)
    replace_layers(module, layers, lambda layer: made.get(layer) or Int8Linear(layer, inputs))
    module.float()


def quantised_bytes(module: nn.Module, stack: Sequence[nn.Module]) -> int:
    """The memory that `quantise` needs: a byte for each weight that it replaces, and four for every other.

    Those others include the word vectors, the output layer and a mixture's experts, which are not linear layers.
    """
    replaced = sum(layer.get_parameter("weight").numel() for part in stack for layer in _linears(part))
    return replaced + torch.float32.itemsize * (sum(weight.numel() for weight in module.parameters()) - replaced)


def _linears(part: nn.Module) -> list[nn.Module]:
    return [layer for layer in part.modules() if type(layer) in (nn.Linear, Conv1D)]


def _made_before(names: Mapping[nn.Module, str], cache: Int8Cache, inputs: Inputs) -> _Made:
    """Every layer's int8 form from the cache, or none if it lacks one."""
    made: _Made = {}
    last = None
    for layer, name in names.items():
        if not (rounded := cache.read(name)) or rounded.smoothing is None:
            return {}
        # Layers that read one tensor know it by their smoothing being one object.
        last = last if last is not None and torch.equal(last, rounded.smoothing) else rounded.smoothing.clone()
        made[layer] = Int8Linear(layer, inputs, rounded._replace(smoothing=last))
    return made


@torch.no_grad()
def _made_in_passing(
    names: Mapping[nn.Module, str], sample: Callable[[], object], inputs: Inputs, cache: Int8Cache | None
) -> _Made:
    """Makes each layer's int8 form when the sample first reaches it, so that no weight is ever held in float32."""
    made: _Made = {}
    last: tuple[Tensor, Tensor] | None = None  # An input and its smoothing, which the next layers may share.

    def forward(layer: nn.Module, x: Tensor) -> Tensor:
        nonlocal last
        if not last or last[0] is not x:
            squares = x.float().square().flatten(0, -2).mean(0)
            last = x, (squares + SMOOTHING_FLOOR * squares.median()).clamp_min_(1e-12) ** -0.25
        if layer not in made:
            made[layer] = Int8Linear(layer, inputs, rounded := _rounded_weight(layer, last[1]))
            if cache:
                cache.write(names[layer], rounded)
        return made[layer].forward(x)

    for layer in names:
        layer.forward = partial(forward, layer)
    sample()
    return made
