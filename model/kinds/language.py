"""An instruction-tuned language model, untrained: its answer is the logits of the options' labels as its next token."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.loading import is_causal
from schema_head.model.backbones.shared import Backbones
from schema_head.model.encoders import chat_wrapper, load_tokenizer, read_tokenizer
from schema_head.model.folder import StoredPrompt
from schema_head.model.kinds import Engines
from schema_head.model.next_token import NextToken, load_language_model
from schema_head.model.passes import Reading
from schema_head.model.published import TRAIN_IT, TRIAL, architecture, published_config, published_info, unservable
from schema_head.model.sentence_modules import is_sentence_encoder
from schema_head.model.spec import Spec
from schema_head.render.blocks import Prompt, Sharing, distinct_blocks
from schema_head.render.chat import ChatEncoder

LOW_MASS = 0.5
LOW_MASS_WARNING = (
    "On trial questions this model gave the options' labels only {:.0%} of its probability. It would rather begin with "
    "other words, so its answers may mean little."
)
_GENERATORS = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")

_log = logging.getLogger("schema_head")


class LanguagePredictor(NextToken):
    def __init__(self, spec: Spec, backbones: Backbones) -> None:
        whole, backbone = load_language_model(spec, backbones)
        prompt = spec.manifest.prompt if spec.manifest else None
        tokenizer = load_tokenizer(spec.snapshot, backbone, prompt.system if isinstance(prompt, StoredPrompt) else None)
        encoder = ChatEncoder(tokenizer, backbone.max_positions, share=backbone.sharing is Sharing.PREFIX)
        spellings = list(encoder.labels.values())
        tokens = [token for ids in spellings for token in ids]
        super().__init__(spec, whole, backbones.add(backbone, spec), encoder, tokens)
        self._starts = np.cumsum([0, *map(len, spellings[:-1])])
        warnings: tuple[str, ...] = ()
        layer, trial = whole.get_output_embeddings(), encoder.encode(TRIAL).prompts
        if not spec.fingerprint and (mass := self._label_mass(layer, trial)) < LOW_MASS:
            warnings = (LOW_MASS_WARNING.format(mass),)
            _log.warning(warnings[0])
        self.info = published_info(self, spec, whole, tokenizer.frame, "language", warnings=warnings)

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


def _last_tokens(prompts: Sequence[Prompt], features: Tensor) -> Tensor:
    found = by_block(distinct_blocks(prompts), features)
    return torch.stack([found[prompt.blocks[-1]][-1, 0] for prompt in prompts])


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
