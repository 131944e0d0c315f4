"""Reads an instruction-tuned model's answer from the logits that it gives the options' labels as its next token."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.causal import CausalBackbone, can_share
from schema_head.model.backbones.copying import CopyingBackbone, rounding
from schema_head.model.backbones.stock import StockBackbone
from schema_head.protocol import Array, SetupError, parse_request
from schema_head.render.blocks import Block, Ids, Prompt, distinct_blocks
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


def text_backbone(whole: PreTrainedModel) -> StockBackbone:
    """The text model alone, in the quickest form that is exact for it."""
    base: Any = whole.base_model
    stock = StockBackbone(getattr(base, "language_model", base), chat=True)
    if can_share(stock):
        return CausalBackbone(stock.module, chat=True)
    return copying if (copying := CopyingBackbone(stock.module, chat=True)).is_exact() else stock


def read_sample(backbone: StockBackbone, encoder: ChatEncoder) -> None:
    """One pass through each layer."""
    ids = encoder.encode(parse_request(_TRIAL)).prompts[-1].ids
    backbone.run(["final"], input_ids=torch.tensor([ids], device=backbone.device))


class LabelReadout:
    """It keeps only the labels' rows of the output layer."""

    @torch.no_grad()
    def __init__(self, whole: PreTrainedModel, backbone: StockBackbone, encoder: ChatEncoder, root: Path) -> None:
        self._backbone, config, layer = backbone, backbone.config, whole.get_output_embeddings()
        self._scale = (getattr(config, "logit_scale", None) or 1.0) / (getattr(config, "logits_scaling", None) or 1.0)
        self._cap: float | None = getattr(config, "final_logit_softcapping", None)
        spellings: list[Ids] = list(encoder.labels.values())
        tokens = [token for ids in spellings for token in ids]
        self._starts = np.cumsum([0, *map(len, spellings[:-1])])
        self._weight = layer.weight[tokens].float()
        self._bias = None if layer.bias is None else layer.bias[tokens].float()

        prompts = encoder.encode(parse_request(_TRIAL)).prompts
        start = Block(prompts[0].ids[:4])
        theirs = whole(input_ids=torch.tensor([start.ids], device=whole.device)).logits[0, -1, tokens].float()
        ours = self._logits(backbone.prefill([start], ["final"])[-1:, 0])[0]
        if not (ours - theirs).norm() <= rounding(backbone.precision) * theirs.norm():
            raise SetupError(f"{root}: a {config.model_type} makes its logits in a way that is not supported.")
        features = self._last_features(prompts, plain=False)
        totals = self._finished(layer(features).float()).logsumexp(1).tolist()
        rows = zip(self._by_option(features, prompts), totals, strict=True)
        # The share of the next token's probability that falls on the labels.
        self.mass = float(np.mean([np.exp(row - total).sum() for row, total in rows]))

    def __call__(self, prompts: Sequence[Prompt], plain: bool) -> list[Array]:
        return self._by_option(self._last_features(prompts, plain), prompts)

    def _last_features(self, prompts: Sequence[Prompt], plain: bool) -> Tensor:
        if plain:
            return torch.stack([row[-1, 0] for row in self._backbone.prefill_rows(prompts, ["final"])])
        found = by_block(blocks := distinct_blocks(prompts), self._backbone.prefill(blocks, ["final"]))
        return torch.stack([found[prompt.blocks[-1]][-1, 0] for prompt in prompts])

    def _by_option(self, features: Tensor, prompts: Sequence[Prompt]) -> list[Array]:
        by_label = np.logaddexp.reduceat(self._logits(features).cpu().double().numpy(), self._starts, axis=1)
        return [row[list(prompt.questions[0].labels)] for row, prompt in zip(by_label, prompts, strict=True)]

    def _logits(self, features: Tensor) -> Tensor:
        return self._finished(functional.linear(features.float(), self._weight, self._bias))

    def _finished(self, products: Tensor) -> Tensor:
        """What Granite, Cohere and Gemma models do after their output layer."""
        scaled = products * self._scale
        return (scaled / self._cap).tanh() * self._cap if self._cap else scaled
