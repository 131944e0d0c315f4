"""A GLiClass model, whose network is that of its makers' package. It gives a logit for each label's marker."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from schema_head.model.backbones.loading import CONFIG_FILE, forbid_kernels, load_whole
from schema_head.model.backbones.shared import Backbones
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.encoders import rebuilt_tokenizer
from schema_head.model.files import read_settings
from schema_head.model.int8 import quantise
from schema_head.model.kinds import Engines
from schema_head.model.network import Network
from schema_head.model.passes import Reading, all_prompts
from schema_head.model.predictor import Pause, no_pause
from schema_head.model.published import TRIAL, check_known, check_readable, model_type, published_info, unservable
from schema_head.model.spec import Spec
from schema_head.protocol import parse_json, reading
from schema_head.render.blocks import Encoded, Prompt, computed_tokens
from schema_head.render.gliclass import LABEL, MARKERS, SEPARATOR, GLiClassEncoder
from schema_head.render.markers import MarkedTokenizer

_PACKAGE = "gliclass"
_ENCODER, _DECODER = "uni-encoder", "decoder-kv"
# As encoders, these were trained to read both ways. Without a further package they would quietly read only forwards.
_TURNED_DECODERS = ("gemma", "llama", "mistral", "qwen2")


class _Backbone(BaseModel):
    model_type: str = "deberta-v2"


class _Settings(BaseModel):
    """What is checked in config.json before the package sees it."""

    architecture_type: str = _ENCODER
    encoder_config: _Backbone


class GLiClassPredictor(Network):
    def __init__(self, spec: Spec, backbones: Backbones) -> None:
        config, model_class = _config(spec), import_module(_PACKAGE).GLiClassModel
        with reading(spec.snapshot), torch.device("meta"):
            outline = model_class(_config(spec))  # Building a model changes its configuration.
        dtype = backbones.fetch_outlined(spec, outline, _text_model(outline), config.dtype)
        self._whole = whole = load_whole(spec.snapshot, model_class, backbones.device, dtype, config)
        self._stock = backbone = StockBackbone(_text_model(whole), chat=False)
        tokenizer, decoder = _tokenizer(spec, config), config.architecture_type == _DECODER
        encoder = GLiClassEncoder(tokenizer, backbone.max_positions, decoder=decoder, prompt_first=config.prompt_first)
        super().__init__(backbones.add(backbone, spec), encoder)
        if decoder:
            backbone.module.register_forward_pre_hook(_without_cache, with_kwargs=True)
            _restore_frequencies(backbone.text_model)
        if backbone.int8:
            sample = partial(self.prefill, encoder.encode(TRIAL).prompts[-1:])
            quantise(whole, backbone.stack, sample if decoder else None)
        self.info = published_info(
            self, spec, whole, tokenizer.frame, "zero-shot", settings=[CONFIG_FILE], calibrated=config.use_calibrator
        )

    def cost(self, batch: Sequence[Encoded]) -> int:
        return computed_tokens(all_prompts(batch))

    def prefill(self, prompts: Sequence[Prompt], pause: Pause = no_pause) -> Tensor:
        """The logits of the prompts' labels as they were shown, end to end.

        Each prompt runs alone, because several of the package's ways of pooling take padding for text.
        """
        found = []
        with self._stock.pausing(pause):
            for prompt in prompts:
                count, inputs = len(prompt.questions[0].labels), self._stock.inputs([prompt.blocks])
                found.append(self._whole(**inputs, max_num_classes=count, return_dict=True).logits[0].float())
        return torch.cat(found)

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        places = [list(prompt.questions[0].labels) for prompt in prompts]
        rows = features.cpu().double().split(list(map(len, places)))
        return [Reading([row[own].numpy()]) for row, own in zip(rows, places, strict=True)]


def _text_model(whole: Any) -> PreTrainedModel:
    inner = whole.model
    text: PreTrainedModel = inner.decoder_model if whole.config.architecture_type == _DECODER else inner.encoder_model
    return text


def _without_cache(_: object, arguments: Any, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Drops the empty cache that the package passes, under a name that transformers warns of and will remove."""
    return arguments, {name: value for name, value in named.items() if name != "past_key_values"}


def _restore_frequencies(text: PreTrainedModel) -> None:
    """Builds the rotary encoding again. The package rounds it to the weights' type, which shifts far positions."""
    rotary: Any = text.rotary_emb
    text.rotary_emb = type(rotary)(rotary.config).to(text.device)


def _config(spec: Spec) -> Any:
    """The package's configuration, less all by which it would run other code or read files outside the model's."""
    path = spec.snapshot / CONFIG_FILE
    settings = read_settings(path, _Settings)
    layout, kind = settings.architecture_type, settings.encoder_config.model_type
    check_known(spec, kind, "its backbone's type")  # The package would download that type's code, and run it.
    if layout not in (_ENCODER, _DECODER):
        raise unservable(spec, f"its architecture_type is {layout}, and only {_ENCODER} and {_DECODER} are supported.")
    if layout == _ENCODER and kind in _TURNED_DECODERS:
        raise unservable(spec, f"it is a {_ENCODER} on a {kind} decoder, which is not supported.")
    if not find_spec(_PACKAGE):
        raise unservable(spec, "it is a GLiClass model, which needs an extra: pip install 'schema-head[gliclass]'")
    with reading(f"The package {_PACKAGE} could not be imported"):
        package = import_module(_PACKAGE)
    with reading(path):
        config = package.GLiClassModelConfig(**parse_json(path.read_bytes()))
    config.encoder_model_name = str(path)  # The package applies any adapter that it finds in a folder of this name.
    forbid_kernels(spec.snapshot, config)
    for part in _with_parts(config.encoder_config):
        forbid_kernels(spec.snapshot, part)
        vars(part).pop("auto_map", None)
        part.dtype = None  # The type that it was once stored in would overrule --dtype.
    return config


def _with_parts(config: PreTrainedConfig) -> Iterator[PreTrainedConfig]:
    yield config
    for part in filter(None, (getattr(config, name, None) for name in config.sub_configs)):
        yield from _with_parts(part)


def _tokenizer(spec: Spec, config: Any) -> MarkedTokenizer:
    tokenizer = rebuilt_tokenizer(spec.snapshot, config.vocab_size, partial(MarkedTokenizer, markers=MARKERS))
    keys = {LABEL: "class_token_index"}
    if config.architecture_type == _DECODER:
        keys[SEPARATOR] = "sep_token_index"
    elif config.extract_text_features or config.use_segment_embeddings:
        keys[SEPARATOR] = "text_token_index"
    for marker, key in keys.items():
        if (token := tokenizer.markers[marker]) != (sought := getattr(config, key, None)):
            raise unservable(spec, f"{marker} is token {token} in its tokenizer, but its {key} is {sought}.")
    return tokenizer


def recognises(spec: Spec) -> bool:
    if spec.manifest or not (spec.snapshot / CONFIG_FILE).is_file() or model_type(spec) != "GLiClass":
        return False
    check_readable(spec, config := _config(spec))
    _tokenizer(spec, config)
    return True


def load(spec: Spec, engines: Engines) -> GLiClassPredictor:
    return GLiClassPredictor(spec, engines.torch(spec))
