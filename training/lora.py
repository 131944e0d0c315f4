"""The adapter in training: a new one, its rates, and a quicker forward pass than peft's."""

from functools import partial
from typing import Any

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from schema_head.model.backbones.base import Backbone
from schema_head.protocol import SetupError
from schema_head.training.recipe import LoraStage


def new_adapter(backbone: Backbone, stage: LoraStage) -> tuple[nn.Module, LoraConfig]:
    module = backbone.module
    top = {part for layer in backbone.stack[-stage.top_layers :] for part in layer.modules()}
    targets = [name for name, part in module.named_modules() if part in top and isinstance(part, nn.Linear | Conv1D)]
    if not targets:
        raise SetupError(f"LoRA finds no layers in this {backbone.config.model_type}. Use a recipe without it.")
    config = LoraConfig(r=stage.rank, lora_alpha=stage.alpha, target_modules=targets)
    return inject_adapter_in_model(config, module), config


def rate_groups(module: nn.Module, stage: LoraStage) -> list[tuple[list[nn.Parameter], float]]:
    """Each LoRA parameter with its rate, which may follow its matrix's size: T5's matrices differ thirtyfold."""
    groups = []
    for name, parameter in module.named_parameters():
        if "lora_" in name:
            rate = stage.rate
            if stage.weight_size and ".lora_B." in name:
                weight = module.get_parameter(name.partition(".lora_B.")[0] + ".base_layer.weight")
                rate *= float(weight.float().square().mean().sqrt()) / stage.weight_size
            groups.append(([parameter], rate))
    return groups


def fuse_updates(module: nn.Module) -> None:
    """Gives LoRA layers a fused forward pass. On a CPU, peft's casts and sums cost a third of the products' time."""
    for layer in module.modules():
        if type(layer) is lora.Linear and not layer.lora_variant and layer.lora_B["default"].bias is None:
            layer.forward = partial(_forward, layer)


def _forward(layer: Any, x: Tensor) -> Tensor:
    rows = x.flatten(0, -2).to(layer.base_layer.weight.dtype)
    output: Tensor = layer.base_layer(rows)
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight * layer.scaling["default"]
    output.addmm_(functional.linear(rows, down.to(rows.dtype)).to(output.dtype), up.T.to(output.dtype))
    return output.view(*x.shape[:-1], -1)
