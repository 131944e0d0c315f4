"""Finds and loads the models that are served untrained: instruction-tuned language models, and NLI classifiers."""

import json
import logging
import os
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel
from transformers import (
    CONFIG_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSequenceClassification,
    PreTrainedModel,
)
from transformers.models.auto import modeling_auto

from schema_head.model.backbones.loading import CONFIG_FILE, is_causal, load_whole, read_config
from schema_head.model.backbones.shared import Backbones, shards
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.encoders import TOKENIZER_FILE, chat_wrapper, load_tokenizer, read_tokenizer, unit_vectors
from schema_head.model.entailment import EntailmentReadout, entailment_label
from schema_head.model.files import read_settings
from schema_head.model.fingerprint import fingerprint
from schema_head.model.folder import BackboneSource, Manifest
from schema_head.model.hub import locate
from schema_head.model.int8 import quantise
from schema_head.model.language_model import LOW_MASS, LOW_MASS_WARNING, LabelReadout, read_sample, text_backbone
from schema_head.model.predictor import Info
from schema_head.model.sentence_modules import is_sentence_encoder
from schema_head.model.settings import ModelSettings
from schema_head.model.stock_predictor import Readout, StockPredictor
from schema_head.protocol import SetupError
from schema_head.render.blocks import Encoder, Sharing
from schema_head.render.chat import ChatEncoder
from schema_head.render.entailment import EntailmentEncoder

UNCALIBRATED = (
    "This model is uncalibrated, so its probabilities may be far too sure. Fit temperatures with eval-head "
    "--calibrate, and serve them with --temperature-file."
)
_GENERATORS = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")
_TRAIN_IT = "To train a model on it, use train-head --backbone."

_log = logging.getLogger("schema_head")


class _Typed(BaseModel):
    model_type: str


class Unservable(SetupError):
    """Why a model cannot be served, and what to do instead, in words that follow its name."""


@dataclass(frozen=True)
class Pretrained:
    root: Path
    auto_class: Any
    manifest: Manifest | None = None  # Of a model folder that names this model.

    def load(self, backbones: Backbones) -> StockPredictor:
        dtype = backbones.dtype_for(self.root, self.auto_class)
        if manifest := self.manifest:  # Its weights are fetched only now that they are known to fit.
            locate(manifest.backbone.name, manifest.backbone.revision)
        system = manifest.prompt.system if manifest and manifest.prompt else None
        whole, warnings = load_whole(self.root, self.auto_class, backbones.device, dtype), []
        entails = self.auto_class is AutoModelForSequenceClassification
        backbone = (
            StockBackbone(cast(PreTrainedModel, whole.base_model), chat=False) if entails else text_backbone(whole)
        )
        tokenizer, positions = load_tokenizer(self.root, backbone, system), backbone.max_positions
        backbone.int8 = backbones.int8
        encoder: Encoder
        readout: Readout
        if entails:
            encoder = EntailmentEncoder(tokenizer, partial(unit_vectors, backbone), positions)
            if backbones.int8:
                quantise(whole, backbone.stack)
            readout = EntailmentReadout(whole, backbone)
        else:
            encoder = ChatEncoder(tokenizer, positions, share=backbone.sharing is Sharing.PREFIX)
            if backbones.int8:  # At once, because the checks below would be slow in the type that it is stored in.
                quantise(whole, backbone.stack, partial(read_sample, backbone, encoder))
            readout = LabelReadout(whole, backbone, encoder, self.root)
            if readout.mass < LOW_MASS:
                warnings.append(LOW_MASS_WARNING.format(readout.mass))
                _log.warning(warnings[-1])
        backbones.add(backbone)
        wording = json.dumps([encoder.name, vars(tokenizer.frame), entailment_label(whole.config)])
        info = Info(
            description=f"The {'NLI' if entails else 'language'} model {type(whole).__name__}, as it was published.",
            release_date=date.fromtimestamp((self.root / CONFIG_FILE).stat().st_mtime),
            fingerprint=fingerprint(wording, [self.root / TOKENIZER_FILE], shards(self.root)),
            label_scheme=encoder.name,
            context_length=encoder.context_length,
            device=str(backbone.device),
            dtype=backbone.precision,
            architectures=[type(whole).__name__],
            attention=backbone.config._attn_implementation,
            warnings=tuple(warnings),
            uncalibrated=UNCALIBRATED,
            sizes={"layers": backbone.layers, "hidden_size": backbone.hidden_size},
        )
        if manifest:
            info = replace(
                info,
                description=manifest.description,
                release_date=manifest.release_date,
                temperatures=manifest.temperature_by_type,
                uncalibrated="" if manifest.temperature_by_type else UNCALIBRATED,
            )
        return StockPredictor(info, encoder, backbone, readout)


def find(root: Path, settings: ModelSettings) -> Pretrained | None:
    if not (root / CONFIG_FILE).is_file():
        return None
    _refuse_flags(settings, "snapshot", "tokenizer")
    return _checked(root)


def described(manifest: Manifest, settings: ModelSettings) -> Pretrained:
    """The language model that a model folder names, with that folder's prompt and temperatures."""
    _refuse_flags(settings, "head", "tokenizer")
    if settings.snapshot:
        manifest = manifest.model_copy(update={"backbone": BackboneSource(name=os.fspath(settings.snapshot))})
    root = locate(manifest.backbone.name, manifest.backbone.revision, weights=False)
    return replace(_checked(root), manifest=manifest)


def _refuse_flags(settings: ModelSettings, *flags: str) -> None:
    if given := [flag for flag in flags if getattr(settings, flag)]:
        raise Unservable(f"it has no schema head, so --{given[0]} does not apply.")


def _checked(root: Path) -> Pretrained:
    """Refuses what cannot be served from the small files alone, so that no weights are downloaded in vain."""
    if (kind := read_settings(root / CONFIG_FILE, _Typed).model_type) not in CONFIG_MAPPING:
        raise Unservable(
            f"transformers does not know its type, {kind}, and remote code is never run. Try upgrading it."
        )
    config = read_config(root)
    (architecture, *_) = config.architectures or [config.model_type]
    if getattr(config, "quantization_config", None):
        raise Unservable("its weights are quantised. Use the model that they were made from.")
    if not (root / TOKENIZER_FILE).is_file():
        raise Unservable(f"it has no {TOKENIZER_FILE}. Save its tokenizer with a recent transformers.")
    if architecture.endswith("ForSequenceClassification"):
        if entailment_label(config) is None:
            raise Unservable(f"it is a classifier with no label named entailment, so not an NLI model. {_TRAIN_IT}")
        read_tokenizer(root, config.get_text_config().vocab_size, None)
        return Pretrained(root, AutoModelForSequenceClassification)
    if is_sentence_encoder(root):  # Qwen3-Embedding has a language model's architecture and chat template.
        raise Unservable(f"it is a sentence encoder, which gives vectors and no answers. {_TRAIN_IT}")
    if not (is_causal(config) and architecture.endswith(_GENERATORS)):
        raise Unservable(f"it is a {architecture}: neither a causal language model nor an NLI model. {_TRAIN_IT}")
    if not (wrapper := chat_wrapper(root)):
        raise Unservable("it has no chat template, so it was not tuned on instructions. Use its instruct version.")
    read_tokenizer(root, config.get_text_config().vocab_size, wrapper)
    text_only = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return Pretrained(root, AutoModelForCausalLM if text_only else AutoModelForImageTextToText)
