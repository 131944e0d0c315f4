"""An NLI model, untrained: an option's logit is the log-odds that the state entails its hypothesis."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from schema_head.model.backbones.deberta import lay_out_deberta
from schema_head.model.backbones.loading import load_whole
from schema_head.model.backbones.shared import Backbones
from schema_head.model.backbones.stock import StockBackbone, like_lengths
from schema_head.model.encoders import load_tokenizer, read_tokenizer, unit_vectors
from schema_head.model.int8 import quantise
from schema_head.model.kinds import Engines
from schema_head.model.network import Network
from schema_head.model.passes import Reading
from schema_head.model.predictor import Pause, no_pause
from schema_head.model.published import (
    TRAIN_IT,
    architecture,
    entailment_label,
    published_config,
    published_info,
    unservable,
)
from schema_head.model.spec import Spec
from schema_head.render.blocks import Block, Prompt, distinct_blocks
from schema_head.render.entailment import EntailmentEncoder


class EntailmentPredictor(Network):
    def __init__(self, spec: Spec, backbones: Backbones) -> None:
        dtype = backbones.fetch(spec, AutoModelForSequenceClassification)
        self._whole = whole = load_whole(spec.snapshot, AutoModelForSequenceClassification, backbones.device, dtype)
        self._stock = backbone = StockBackbone(cast(PreTrainedModel, whole.base_model), chat=False)
        tokenizer = load_tokenizer(spec.snapshot, backbone)
        encoder = EntailmentEncoder(tokenizer, partial(unit_vectors, backbone), backbone.max_positions)
        super().__init__(backbones.add(backbone, spec), encoder)
        if backbone.int8:
            quantise(whole, backbone.stack)
        if whole.config.model_type == "deberta-v2":
            lay_out_deberta(backbone.module)
        self._entails = torch.zeros(len(whole.config.id2label or ()), dtype=torch.bool, device=whole.device)
        self._entails[entailment_label(whole.config)] = True
        self.info = published_info(self, spec, whole, tokenizer.frame, "NLI")

    def prefill(self, prompts: Sequence[Prompt], pause: Pause = no_pause) -> Tensor:
        """The classifier's own logits, a row for each block."""
        whole, premises = self._whole, {block: len(one.state[0]) for one in prompts for block in one.blocks}
        defaults = {"use_cache": False} if whole.config.is_encoder_decoder else {}
        found: dict[Block, Tensor] = {}
        with self._stock.pausing(pause):
            for batch in like_lengths(list(premises)) if self._stock.pads else [[block] for block in premises]:
                inputs = self._stock.inputs([[block] for block in batch])
                if getattr(whole.config, "type_vocab_size", 0) > 1:
                    second = torch.arange(len(batch[0].ids)) >= torch.tensor([[premises[block]] for block in batch])
                    inputs["token_type_ids"] = second.to(whole.device, torch.long)
                found.update(zip(batch, whole(**inputs, **defaults).logits.float(), strict=True))
        return torch.stack([found[block] for block in premises])

    def _log_odds(self, logits: Tensor) -> list[float]:
        return (logits[:, self._entails][:, 0] - logits[:, ~self._entails].logsumexp(1)).tolist()

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        odds = dict(zip(distinct_blocks(prompts), self._log_odds(features), strict=True))
        rows = ([odds[block] for block in prompt.blocks] for prompt in prompts)
        # A noul with one hypothesis is false at even odds.
        lone = (prompt.questions[0].type == "noul" and len(prompt.blocks) == 1 for prompt in prompts)
        return [Reading([np.array(row + [0.0] * alone)]) for row, alone in zip(rows, lone, strict=True)]


def recognises(spec: Spec) -> bool:
    if not ((config := published_config(spec)) and architecture(config).endswith("ForSequenceClassification")):
        return False
    if entailment_label(config) is None:
        raise unservable(spec, f"it is a classifier with no label named entailment, so not an NLI model. {TRAIN_IT}")
    read_tokenizer(spec.snapshot, config.get_text_config().vocab_size, None)
    return True


def load(spec: Spec, engines: Engines) -> EntailmentPredictor:
    return EntailmentPredictor(spec, engines.torch(spec))
