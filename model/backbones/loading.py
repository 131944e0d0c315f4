"""Loads a backbone and its tokenizer from a transformers snapshot."""

from pathlib import Path

import torch
import transformers

from model.backbones.base import Backbone
from model.backbones.t5 import T5Backbone
from model.files import reading
from render.errors import SetupError
from render.tokens import Tokenizer


def load_tokenizer(folder: Path) -> Tokenizer:
    path = folder / "tokenizer.json"
    with reading(path):
        return Tokenizer(path.read_text(encoding="utf-8"))


def load_backbone(folder: Path, device: torch.device, dtype: torch.dtype) -> Backbone:
    with reading(folder):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type != "t5":
            raise SetupError(f"{folder} holds a {config.model_type} model; only T5 backbones are supported.")
        if config.dense_act_fn == "gelu_new":
            config.dense_act_fn = "gelu_pytorch_tanh"  # The same function, in one kernel instead of eight.
        module, report = transformers.T5EncoderModel.from_pretrained(
            folder, config=config, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
    if missing := sorted(report["missing_keys"]):
        raise SetupError(f"{folder} lacks the tensor {missing[0]}.")
    return T5Backbone(module.to(device).eval().requires_grad_(False))
