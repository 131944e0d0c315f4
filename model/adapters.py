"""LoRA adapters in peft's folder format."""

from pathlib import Path

from peft import LoraConfig, get_peft_model_state_dict, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import save_file
from torch import nn

from model.files import check_tensors, read_tensors, reading

CONFIG_FILE = "adapter_config.json"
WEIGHTS_FILE = "adapter_model.safetensors"
_PEFT_PREFIX = "base_model.model."


def save_adapter(module: nn.Module, config: LoraConfig, folder: Path) -> None:
    config.save_pretrained(str(folder))
    tensors = get_peft_model_state_dict(module, save_embedding_layers=False)
    save_file({_PEFT_PREFIX + name: tensor for name, tensor in tensors.items()}, folder / WEIGHTS_FILE)
