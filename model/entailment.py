"""Reads an NLI model's answer: an option's logit is the log-odds that the state entails its hypothesis."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import PreTrainedConfig, PreTrainedModel

from schema_head.model.backbones.stock import StockBackbone, like_lengths
from schema_head.protocol import Array
from schema_head.render.blocks import Block, Prompt


def entailment_label(config: PreTrainedConfig) -> int | None:
    """Models order their labels differently, and some have only `entailment` and `not_entailment`."""
    labels = config.id2label or {}
    found = [int(index) for index, name in labels.items() if name.lower().startswith("entail")]
    return found[0] if len(found) == 1 and len(labels) > 1 else None


class EntailmentReadout:
    def __init__(self, whole: PreTrainedModel, backbone: StockBackbone) -> None:
        self._whole, self._backbone = whole, backbone
        self._entails = torch.zeros(len(whole.config.id2label or ()), dtype=torch.bool, device=whole.device)
        self._entails[entailment_label(whole.config)] = True
        self._marks_sides = getattr(whole.config, "type_vocab_size", 0) > 1
        self._defaults = {"use_cache": False} if whole.config.is_encoder_decoder else {}

    def __call__(self, prompts: Sequence[Prompt], plain: bool) -> list[Array]:
        premises = {block: len(prompt.state[0]) for prompt in prompts for block in prompt.blocks}
        together = not plain and self._backbone.pads
        odds: dict[Block, float] = {}
        for batch in like_lengths(list(premises)) if together else [[block] for block in premises]:
            inputs = self._backbone.inputs([[block] for block in batch])
            if self._marks_sides:
                second = torch.arange(len(batch[0].ids)) >= torch.tensor([[premises[block]] for block in batch])
                inputs["token_type_ids"] = second.to(self._whole.device, torch.long)
            logits = self._whole(**inputs, **self._defaults).logits.float()
            margins = logits[:, self._entails][:, 0] - logits[:, ~self._entails].logsumexp(1)
            odds.update(zip(batch, margins.tolist(), strict=True))
        rows = ([odds[block] for block in prompt.blocks] for prompt in prompts)
        # A noul with one hypothesis is false at even odds.
        lone = (prompt.questions[0].type == "noul" and len(prompt.blocks) == 1 for prompt in prompts)
        return [np.array(row + [0.0] * alone) for row, alone in zip(rows, lone, strict=True)]
