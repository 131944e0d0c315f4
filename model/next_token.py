"""What the kinds that read a causal language model's next token have in common."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedModel
from transformers.models.auto import modeling_auto

from schema_head.model.backbones.causal import CausalBackbone, can_share
from schema_head.model.backbones.copying import CopyingBackbone, rounding
from schema_head.model.backbones.loading import load_whole, read_config
from schema_head.model.backbones.shared import Backbones, Shared
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.int8 import quantise
from schema_head.model.int8_cache import Int8Cache
from schema_head.model.network import Network
from schema_head.model.published import TRIAL
from schema_head.model.spec import Spec
from schema_head.protocol import SetupError
from schema_head.render.blocks import Block, Encoder


def load_language_model(spec: Spec, backbones: Backbones) -> tuple[PreTrainedModel, StockBackbone]:
    """Loads the whole model, and gives its text model in the quickest form that is exact for it."""
    text_only = read_config(spec.snapshot).model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    auto_class = AutoModelForCausalLM if text_only else AutoModelForImageTextToText
    whole = load_whole(spec.snapshot, auto_class, backbones.device, backbones.fetch(spec, auto_class))
    base: Any = whole.base_model
    stock = StockBackbone(getattr(base, "language_model", base), chat=True)
    if can_share(stock):
        return whole, CausalBackbone(stock.module, chat=True)
    return whole, copying if (copying := CopyingBackbone(stock.module, chat=True)).is_exact() else stock


class NextToken(Network):
    """Reads a language model's next token. Of the output layer, it keeps only the rows of `tokens`."""

    def __init__(
        self, spec: Spec, whole: PreTrainedModel, shared: Shared, encoder: Encoder, tokens: Sequence[int]
    ) -> None:
        super().__init__(shared, encoder)
        backbone, trial = self.backbone, encoder.encode(TRIAL).prompts
        assert isinstance(backbone, StockBackbone)
        if backbone.int8:  # At once, because the checks below would be slow in the type that it is stored in.
            sample = torch.tensor([trial[-1].ids], device=backbone.device)  # On it, int8 measures each layer's inputs.
            cache = Int8Cache(spec.fingerprint) if spec.fingerprint else None  # Only a bundled model's is known yet.
            quantise(whole, backbone.stack, partial(backbone.run, ["final"], input_ids=sample), cache)
        layer, self._tokens = whole.get_output_embeddings(), list(tokens)
        self._weight = layer.weight[self._tokens].float()
        self._bias = None if layer.bias is None else layer.bias[self._tokens].float()
        # A bundled model is known to pass the checks at start-up, which take seconds.
        if not spec.fingerprint and not self._agrees_with(whole, Block(trial[0].ids[:4])):
            kind = backbone.config.model_type
            raise SetupError(f"{spec.snapshot}: a {kind} makes its logits in a way that is not supported.")

    @torch.no_grad()
    def _agrees_with(self, whole: PreTrainedModel, start: Block) -> bool:
        """Whether the labels' logits after these tokens are those that the whole model gives."""
        theirs = whole(input_ids=torch.tensor([start.ids], device=whole.device)).logits[0, -1, self._tokens].float()
        ours = self._logits(self.backbone.prefill([start], self.taps)[-1:, 0])[0]
        return bool((ours - theirs).norm() <= rounding(self.backbone.precision) * theirs.norm())

    def _logits(self, features: Tensor) -> Tensor:
        return self._finished(functional.linear(features.float(), self._weight, self._bias))

    def _finished(self, products: Tensor) -> Tensor:
        """Scales and caps the logits, as Granite, Cohere and Gemma do."""
        config = self.backbone.config
        scale = (getattr(config, "logit_scale", None) or 1.0) / (getattr(config, "logits_scaling", None) or 1.0)
        return self._capped(products * scale)

    def _capped(self, logits: Tensor) -> Tensor:
        cap: float | None = getattr(self.backbone.config, "final_logit_softcapping", None)
        return (logits / cap).tanh() * cap if cap else logits
