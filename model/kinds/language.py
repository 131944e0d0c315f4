"""An instruction-tuned language model, untrained: its answer is the logits of the options' labels as its next token."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedModel
from transformers.models.auto import modeling_auto

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.causal import CausalBackbone, can_share
from schema_head.model.backbones.copying import CopyingBackbone, rounding
from schema_head.model.backbones.loading import is_causal, load_whole, read_config
from schema_head.model.backbones.shared import Backbones
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.encoders import chat_wrapper, load_tokenizer, read_tokenizer
from schema_head.model.int8 import quantise
from schema_head.model.kinds import Engines
from schema_head.model.network import Network
from schema_head.model.passes import Reading
from schema_head.model.published import TRAIN_IT, architecture, published_config, published_info, unservable
from schema_head.model.sentence_modules import is_sentence_encoder
from schema_head.model.spec import Spec
from schema_head.protocol import SetupError, parse_request
from schema_head.render.blocks import Block, Prompt, Sharing, distinct_blocks
from schema_head.render.chat import ChatEncoder

LOW_MASS = 0.5
LOW_MASS_WARNING = (
    "On trial questions this model gave the options' labels only {:.0%} of its probability. It would rather begin with "
    "other words, so its answers may mean little."
)
_TRIAL = {
    "state": "It is raining.",
    "questions": {
        "wet": {"type": "noul", "instructions": "Is it wet?"},
        "sky": {"type": "choice", "instructions": "What is the weather?", "criteria": {"sun": None, "rain": None}},
    },
}
_GENERATORS = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")

_log = logging.getLogger("schema_head")


class LanguagePredictor(Network):
    """Reads a language model's next token. Of the output layer, it keeps only the rows of the labels' tokens."""

    def __init__(self, spec: Spec, backbones: Backbones) -> None:
        text_only = read_config(spec.snapshot).model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        auto_class = AutoModelForCausalLM if text_only else AutoModelForImageTextToText
        whole = load_whole(spec.snapshot, auto_class, backbones.device, backbones.fetch(spec, auto_class))
        backbone, prompt = _text_backbone(whole), spec.manifest.prompt if spec.manifest else None
        tokenizer = load_tokenizer(spec.snapshot, backbone, prompt.system if prompt else None)
        encoder = ChatEncoder(tokenizer, backbone.max_positions, share=backbone.sharing is Sharing.PREFIX)
        super().__init__(backbones.add(backbone, spec), encoder)
        trial = encoder.encode(parse_request(_TRIAL)).prompts
        if backbone.int8:  # At once, because the checks below would be slow in the type that it is stored in.
            sample = torch.tensor([trial[-1].ids], device=backbone.device)  # On it, int8 measures each layer's inputs.
            quantise(whole, backbone.stack, partial(backbone.run, ["final"], input_ids=sample))
        layer, spellings = whole.get_output_embeddings(), list(encoder.labels.values())
        self._tokens = [token for ids in spellings for token in ids]
        self._starts = np.cumsum([0, *map(len, spellings[:-1])])
        self._weight = layer.weight[self._tokens].float()
        self._bias = None if layer.bias is None else layer.bias[self._tokens].float()
        if not self._agrees_with(whole, Block(trial[0].ids[:4])):
            kind = backbone.config.model_type
            raise SetupError(f"{spec.snapshot}: a {kind} makes its logits in a way that is not supported.")
        warnings: tuple[str, ...] = ()
        if (mass := self._label_mass(layer, trial)) < LOW_MASS:
            warnings = (LOW_MASS_WARNING.format(mass),)
            _log.warning(warnings[0])
        self.info = published_info(self, spec, whole, tokenizer.frame, "language", warnings=warnings)

    @torch.no_grad()
    def _agrees_with(self, whole: PreTrainedModel, start: Block) -> bool:
        """Whether the labels' logits after these tokens are those that the whole model gives."""
        theirs = whole(input_ids=torch.tensor([start.ids], device=whole.device)).logits[0, -1, self._tokens].float()
        ours = self._logits(self.backbone.prefill([start], self.taps)[-1:, 0])[0]
        return bool((ours - theirs).norm() <= rounding(self.backbone.precision) * theirs.norm())

    @torch.no_grad()
    def _label_mass(self, layer: Any, prompts: Sequence[Prompt]) -> float:
        """The mean share of the next token's probability that falls on the prompts' labels."""
        features = self.prefill(prompts)
        totals = self._finished(layer(_last_tokens(prompts, features)).float()).logsumexp(1).tolist()
        readings = zip(self.read(prompts, features), totals, strict=True)
        return float(np.mean([np.exp(reading.logits[0] - total).sum() for reading, total in readings]))

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        by_token = self._logits(_last_tokens(prompts, features)).cpu().double().numpy()
        by_label = np.logaddexp.reduceat(by_token, self._starts, axis=1)
        return [Reading([row[list(one.questions[0].labels)]]) for row, one in zip(by_label, prompts, strict=True)]

    def _logits(self, features: Tensor) -> Tensor:
        return self._finished(functional.linear(features.float(), self._weight, self._bias))

    def _finished(self, products: Tensor) -> Tensor:
        """Scales and caps the logits, as Granite, Cohere and Gemma do."""
        config = self.backbone.config
        scale = (getattr(config, "logit_scale", None) or 1.0) / (getattr(config, "logits_scaling", None) or 1.0)
        cap: float | None = getattr(config, "final_logit_softcapping", None)
        return (products * scale / cap).tanh() * cap if cap else products * scale


def _last_tokens(prompts: Sequence[Prompt], features: Tensor) -> Tensor:
    found = by_block(distinct_blocks(prompts), features)
    return torch.stack([found[prompt.blocks[-1]][-1, 0] for prompt in prompts])


def _text_backbone(whole: PreTrainedModel) -> StockBackbone:
    """The text model alone, in the quickest form that is exact for it."""
    base: Any = whole.base_model
    stock = StockBackbone(getattr(base, "language_model", base), chat=True)
    if can_share(stock):
        return CausalBackbone(stock.module, chat=True)
    return copying if (copying := CopyingBackbone(stock.module, chat=True)).is_exact() else stock


def recognises(spec: Spec) -> bool:
    """Whether it is such a model. This kind is asked last, so it says why any other cannot be served."""
    if not (config := published_config(spec)):
        return False
    if is_sentence_encoder(spec.snapshot):  # Qwen3-Embedding has a language model's architecture and chat template.
        raise unservable(spec, f"it is a sentence encoder, which gives vectors and no answers. {TRAIN_IT}")
    if not ((name := architecture(config)).endswith(_GENERATORS) and is_causal(config)):
        raise unservable(spec, f"it is a {name}: neither a causal language model nor an NLI model. {TRAIN_IT}")
    if not (wrapper := chat_wrapper(spec.snapshot)):
        cause = "it has no chat template, so it was not tuned on instructions. Use its instruct version."
        raise unservable(spec, cause)
    read_tokenizer(spec.snapshot, config.get_text_config().vocab_size, wrapper)
    return True


def load(spec: Spec, engines: Engines) -> LanguagePredictor:
    return LanguagePredictor(spec, engines.torch(spec))
