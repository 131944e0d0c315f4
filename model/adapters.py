"""LoRA adapters in peft's folder format: saved, attached, merged and switched."""

from pathlib import Path

from peft import LoraConfig, PeftConfig, get_peft_model_state_dict, inject_adapter_in_model, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from torch import nn

from schema_head.model.tensors import check_tensors, read_tensors, write_tensors
from schema_head.protocol import SetupError, reading

CONFIG_FILE = "adapter_config.json"
WEIGHTS_FILE = "adapter_model.safetensors"

_PEFT_PREFIX = "base_model.model."
_UNLOADED_PARTS = {"lm_head", "decoder"}
# peft's other initialisations rewrite the backbone's own weights, which several models may share.
_PLAIN_INITS = (True, False, "gaussian", "eva", "orthogonal")


def save_adapter(module: nn.Module, config: LoraConfig, folder: Path) -> None:
    """Saves the adapter called `default`."""
    config.save_pretrained(str(folder))
    module.peft_config = {"default": config}  # type: ignore[assignment]  # Where peft looks for it.
    tensors = get_peft_model_state_dict(module, save_embedding_layers=False)
    write_tensors({_PEFT_PREFIX + name: tensor for name, tensor in tensors.items()}, folder / WEIGHTS_FILE)


class Adapters:
    """The LoRA adapters beside one backbone's weights. At most one is active."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._active: str | None = None

    def attach(self, folder: Path, name: str) -> tuple[nn.Module, LoraConfig]:
        """Adds the adapter and makes it active. Returns what `save_adapter` takes."""
        config, path = _read_config(folder), folder / WEIGHTS_FILE
        tensors = {key.removeprefix(_PEFT_PREFIX): tensor for key, tensor in read_tensors(path).items()}
        tensors = {key: tensor for key, tensor in tensors.items() if _UNLOADED_PARTS.isdisjoint(key.split("."))}
        holder = _as_trained(self._module, next(iter(tensors), ""), path)
        with reading(folder):
            inject_adapter_in_model(config, holder, name)
            own = {key: tensor for key, tensor in holder.state_dict().items() if name in key.split(".")}
            check_tensors(path, tensors, get_peft_model_state_dict(holder, own, name, save_embedding_layers=False))
            set_peft_model_state_dict(holder, tensors, name)
        del holder.peft_config  # peft would take it for a mistake when the next adapter comes.
        self._module.eval().requires_grad_(False)
        self.select(name)
        return holder, config

    def merge(self) -> None:
        """Folds the active adapter into the weights, and removes peft's layers."""
        for path, layer in list(self._module.named_modules()):
            if isinstance(layer, LoraLayer):
                layer.merge()
                self._module.set_submodule(path, layer.get_base_layer())

    def select(self, name: str | None) -> None:
        if name != self._active:
            for layer in self._module.modules():
                if isinstance(layer, LoraLayer):
                    layer.set_adapter([name] if name else [], inference_mode=True)
            self._active = name


def _read_config(folder: Path) -> LoraConfig:
    path = folder / CONFIG_FILE
    if not path.is_file():  # peft would go on to look for a repository of this name.
        raise SetupError(f"{path} does not exist.")
    with reading(path):
        config = PeftConfig.from_pretrained(str(folder))
    if (
        type(config) is not LoraConfig
        or config.bias != "none"
        or config.layer_replication
        or config.alora_invocation_tokens
        or config.init_lora_weights not in _PLAIN_INITS
    ):
        raise SetupError(f"{path}: only a plain LoRA adapter, which leaves the backbone's weights alone, can be used.")
    config.modules_to_save = [part for part in config.modules_to_save or () if part not in _UNLOADED_PARTS] or None
    return config


def _as_trained(module: nn.Module, key: str, path: Path) -> nn.Module:
    """The module under the path that it had in training, often inside a wrapper with a language-model head.

    The adapter's tensor names and its target patterns both hold that path.
    """
    parts = key.partition(".lora_")[0].split(".")
    known = dict(module.named_modules())
    for depth in range(len(parts)):
        if ".".join(parts[depth:]) in known:
            holder = module
            for part in reversed(parts[:depth]):
                holder = nn.ModuleDict({part: holder})
            return holder
    raise SetupError(f"{path} has the tensor {key}, which this backbone has no place for.")
