"""How a sentence encoder is meant to be used, from the files that sentence-transformers keeps beside it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import torch
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor
from transformers.tokenization_utils_base import LARGE_INTEGER

from schema_head.model.files import Settings, read_settings
from schema_head.model.pooling import Dense, Pooling, PoolingMode
from schema_head.model.sentence_modules import MODULES_FILE, read_modules
from schema_head.model.tensors import read_tensors
from schema_head.protocol import SetupError, reading

# The keys of older files, in the order in which their vectors are joined.
_MODE_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_PROMPT_NAMES = ("classification", "query")
# The e5 models' cards ask for this before texts that are classified, but most of their files do not say so.
_E5, _E5_PROMPT = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2)?"), "query: "


class _TokenizerFile(BaseModel):
    model_max_length: float | None = None


class _TransformerFile(BaseModel):
    max_seq_length: PositiveInt | None = None
    tokenizer: _TokenizerFile = Field(
        default=_TokenizerFile(), validation_alias=AliasChoices("processor_kwargs", "tokenizer_args")
    )
    modality_config: dict[str, object] = {}


class _Prompts(BaseModel):
    prompts: dict[str, str] = {}
    default_prompt_name: str | None = None


class _PoolingFile(BaseModel):
    model_config = ConfigDict(extra="allow")

    pooling_mode: str | list[str] = []
    include_prompt: bool = True


class _DenseFile(BaseModel):
    out_features: PositiveInt
    activation_function: str = "Tanh"
    use_residual: bool = False


@dataclass(frozen=True)
class SentenceEncoder:
    prompt: str
    max_tokens: int | None
    plain: bool  # Whether it reads a text as it is, even if its tokenizer has a chat template.
    pooling: Pooling = field(default_factory=Pooling)
    dense_weights: dict[str, Tensor] = field(default_factory=dict)  # For a label term's `dense`.
    doubt: str = ""  # Why it is not used as it is meant to be.


def read_sentence_encoder(snapshot: Path, name: str) -> SentenceEncoder:
    """Reads the encoder's prompt, length and pooling. Where no pooling can be followed, it is the tokens' mean."""
    file = _optional(snapshot, "config_sentence_transformers.json", _Prompts)
    prompts = {key.lower(): text for key, text in file.prompts.items() if text}
    names = [key for key in ((file.default_prompt_name or "").lower(), *_PROMPT_NAMES) if key in prompts]
    prompt = prompts[names[0]] if names else _E5_PROMPT * bool(_E5.fullmatch(Path(name.partition("@")[0]).name))
    transformer = _optional(snapshot, "sentence_*_config.json", _TransformerFile)  # Once named for the architecture.
    # Recent releases keep the length with the tokenizer, where a huge number means no limit.
    tokenizer = _optional(snapshot, "tokenizer_config.json", _TokenizerFile)
    most = transformer.tokenizer.model_max_length or transformer.max_seq_length or tokenizer.model_max_length
    length = int(most) if most and 0 < most < LARGE_INTEGER else None
    plain = (snapshot / MODULES_FILE).is_file() and "message" not in transformer.modality_config
    try:
        return SentenceEncoder(prompt, length, plain, *_pooling(snapshot, prompted=bool(prompt)))
    except SetupError as error:
        return SentenceEncoder(prompt, length, plain, doubt=f"{error} The mean of its tokens is used instead.")


def _optional(snapshot: Path, pattern: str, schema: type[Settings]) -> Settings:
    """The settings in the first file that matches, or else their defaults."""
    return next((read_settings(path, schema) for path in snapshot.glob(pattern) if path.is_file()), schema())


def _pooling(snapshot: Path, *, prompted: bool) -> tuple[Pooling, dict[str, Tensor]]:
    modes, layers, weights = ["mean"], list[Dense](), {}
    modules = read_modules(snapshot)
    for module in modules:
        kind, config = module.kind, snapshot / module.path / "config.json"
        if kind == "Pooling":
            modes = _modes(config, prompted)
        elif kind == "Dense":
            dense, found = read_settings(config, _DenseFile), read_tensors(config.with_name("model.safetensors"))
            if dense.use_residual:
                raise SetupError(f"{config} has a residual, which is not supported.")
            with reading(config):
                weights[f"{len(layers)}.0.weight"] = found["linear.weight"]
                weights[f"{len(layers)}.0.bias"] = found.get("linear.bias", torch.zeros(dense.out_features))
                activation = dense.activation_function.rpartition(".")[2]
                layers.append(Dense.model_validate({"out_features": dense.out_features, "activation": activation}))
        elif kind != "Transformer" and not (kind == "Normalize" and module is modules[-1]):
            raise SetupError(f"The encoder has the module {module.type}, which is not supported there.")
    return Pooling.model_validate({"modes": modes, "dense": layers}), weights


def _modes(config: Path, prompted: bool) -> list[str]:
    file = read_settings(config, _PoolingFile)
    modes = [file.pooling_mode] if isinstance(file.pooling_mode, str) else file.pooling_mode
    modes = modes or [mode for key, mode in _MODE_KEYS.items() if getattr(file, key, False)] or ["mean"]
    if unknown := [mode for mode in modes if mode not in get_args(PoolingMode)]:
        raise SetupError(f"{config} pools by {unknown[0]}, which is not supported.")
    if prompted and not file.include_prompt:
        raise SetupError(f"{config} leaves the prompt out of the pooling, which is not supported.")
    return modes
