"""Builds the right kind of backbone from a transformers snapshot or configuration."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoModelForTextEncoding, PreTrainedConfig, PreTrainedModel
from transformers.models.auto import modeling_auto

from schema_head.model.backbones.base import Backbone
from schema_head.model.backbones.bert import BertBackbone, is_bert
from schema_head.model.backbones.causal import CausalBackbone, can_share
from schema_head.model.backbones.pixtral import PixtralReader
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.protocol import SetupError, reading

CONFIG_FILE = "config.json"

_NUMBER = re.compile(r"\d+")
_FETCHING_TYPES = ("mra", "rwkv", "yoso")  # Wherever they see a card, their layers fetch a kernel as they are built.


def read_config(snapshot: Path) -> PreTrainedConfig:
    if not (snapshot / CONFIG_FILE).is_file():
        raise SetupError(f"{snapshot} is not a transformers snapshot: it has no {CONFIG_FILE}.")
    with reading(snapshot):
        config: PreTrainedConfig = AutoConfig.from_pretrained(snapshot, trust_remote_code=False)
    forbid_kernels(snapshot, config)
    if getattr(config, "dense_act_fn", None) == "gelu_new":
        config.dense_act_fn = "gelu_pytorch_tanh"  # The same function, in one kernel instead of eight.
    return config


def forbid_kernels(snapshot: Path, config: PreTrainedConfig) -> None:
    """Keeps a configuration from making transformers download code, or refuses it."""
    if config.model_type in _FETCHING_TYPES and torch.cuda.is_available():
        raise SetupError(
            f"{snapshot}: beside a GPU, transformers downloads code for a {config.model_type}, and remote code is "
            "never run. Hide the GPU with CUDA_VISIBLE_DEVICES=-1."
        )
    # config.json may ask for kernels, which transformers would download from the hub and run.
    config._attn_implementation = "eager" if config._attn_implementation == "eager" else None
    config._experts_implementation = None


def outline(snapshot: Path, config: PreTrainedConfig, auto_class: Any = None) -> PreTrainedModel:
    """The model's layers and shapes, from its configuration alone. It holds no weights."""
    with reading(snapshot), torch.device("meta"):
        whole: PreTrainedModel = (auto_class or _auto_class(config)).from_config(config)
    return whole


def load_backbone(snapshot: Path, device: torch.device, dtype: torch.dtype) -> Backbone:
    whole, report = _read(snapshot, None, read_config(snapshot), device, dtype)
    with reading(snapshot):
        backbone = _wrap(whole, snapshot)
    _check(snapshot, whole, backbone.module, report)
    return backbone


def load_whole(
    snapshot: Path, auto_class: Any, device: torch.device, dtype: torch.dtype, config: PreTrainedConfig | None = None
) -> PreTrainedModel:
    """Loads a model together with its own output layer. One that transformers does not know comes with its `config`."""
    whole, report = _read(snapshot, auto_class, config or read_config(snapshot), device, dtype)
    _check(snapshot, whole, whole, report)
    whole.eval().requires_grad_(False)
    return whole


def _read(
    snapshot: Path, auto_class: Any, config: PreTrainedConfig, device: torch.device, dtype: torch.dtype
) -> tuple[PreTrainedModel, Any]:
    with reading(snapshot):
        whole, report = (auto_class or _auto_class(config)).from_pretrained(
            snapshot,
            config=config,
            dtype=dtype,
            device_map=device,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # On an accelerator, it would download layers' code from the hub and run it.
            ignore_mismatched_sizes=True,  # Reported by `_check`, by name.
            output_loading_info=True,
        )
    return whole, report


def _check(snapshot: Path, whole: PreTrainedModel, part: PreTrainedModel, report: Any) -> None:
    # transformers fills a missing or misshapen tensor with random numbers.
    kept = {id(tensor) for tensor in part.state_dict(keep_vars=True).values()}
    used = {name for name, t in whole.state_dict(keep_vars=True).items() if id(t) in kept and "pooler." not in name}
    if missing := sorted(used.intersection(report["missing_keys"])):
        raise SetupError(f"{snapshot} lacks the tensor {missing[0]}.")
    for name, found, needed in sorted(report["mismatched_keys"]):
        if name in used:
            raise SetupError(f"{snapshot}: {name} has shape {list(found)}, but config.json needs {list(needed)}.")
    # It also skips the layers past the count in config.json. A task's own head is rightly left out.
    shapes = {_NUMBER.sub("", name) for name in used}
    if extra := sorted(name for name in report["unexpected_keys"] if _NUMBER.sub("", name) in shapes):
        raise SetupError(f"{snapshot} has the tensor {extra[0]}, which config.json has no place for.")


def random_backbone(settings: Mapping[str, Any], files: Path, device: torch.device, dtype: torch.dtype) -> Backbone:
    """Builds a backbone for tests, with the same random weights on every call. `files` holds any image settings."""
    with reading("The tiny configuration"), torch.random.fork_rng(devices=[]):
        if "model_type" not in settings:
            raise ValueError("model_type is missing.")
        torch.manual_seed(0)
        config = AutoConfig.for_model(**settings)
        with device:
            whole = _auto_class(config).from_config(config, dtype=dtype)
        return _wrap(whole, files)


def _auto_class(config: PreTrainedConfig) -> Any:
    """The class that loads a model without its language-model head, and T5 without its decoder."""
    encoder_only = config.model_type in modeling_auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES
    return AutoModelForTextEncoding if encoder_only and config.model_type.endswith("t5") else AutoModel


def _wrap(whole: PreTrainedModel, files: Path) -> Backbone:
    config = whole.config
    whole.eval().requires_grad_(False)
    if config.model_type == "t5":
        return T5Backbone(whole)
    if config.is_encoder_decoder:
        return StockBackbone(whole.get_encoder(), chat=False)
    if is_bert(config):
        return BertBackbone(whole, chat=False)
    chat = is_causal(config)
    reader = PixtralReader(whole, files) if config.model_type == "mistral3" else None
    stock = StockBackbone(whole, chat=chat, reader=reader)
    return CausalBackbone(whole, chat=chat, reader=reader) if can_share(stock) else stock


def is_causal(config: PreTrainedConfig) -> bool:
    """Whether it is a causal language model. transformers also lists BERT and its kin, which are left out."""
    kinds = {config.model_type, config.get_text_config().model_type}
    return (
        not config.is_encoder_decoder
        and not kinds.isdisjoint(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
        and kinds.isdisjoint(modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES)
    )
