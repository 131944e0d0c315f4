"""A decider model: a language model that its makers trained to give an option's label as its next token."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Annotated, Any

import torch
from pydantic import BaseModel, Field
from torch import Tensor
from torch.nn import functional

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.loading import is_causal
from schema_head.model.backbones.shared import Backbones
from schema_head.model.encoders import rebuilt_tokenizer
from schema_head.model.files import read_settings
from schema_head.model.kinds import Engines
from schema_head.model.next_token import NextToken, load_language_model
from schema_head.model.passes import Reading
from schema_head.model.published import architecture, published_config, published_info, unservable
from schema_head.model.spec import Spec
from schema_head.protocol import QUESTION_TYPES, QuestionType
from schema_head.protocol.limits import MAX_OPTIONS
from schema_head.render.blocks import Prompt, Sharing, distinct_blocks
from schema_head.render.decider import DeciderEncoder, label_tokens
from schema_head.render.tokens import Tokenizer

SETTINGS_FILE = "decider_config.json"

_Temperature = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Settings(BaseModel):
    layout: str | None = None
    chat_template: Any = None
    neutralize_none: bool = True
    isolated_levels: bool = False
    temperature: _Temperature | None = None
    temperature_by_type: dict[QuestionType, _Temperature] | None = None
    temperature_by_options: Any = None

    def temperatures(self) -> dict[QuestionType, float]:
        every = dict.fromkeys(QUESTION_TYPES, self.temperature) if self.temperature else {}
        return every | (self.temperature_by_type or {})

    def fault(self) -> str:
        """What these settings ask for that is not supported. Empty if there is nothing."""
        if self.chat_template is True or self.layout not in (None, "plain"):
            layout = "chat" if self.chat_template is True else self.layout
            return f"asks for the {layout} layout, and only the plain one is supported"
        if self.temperature_by_options is not None:
            return "sets temperature_by_options, which is not supported"
        if self.neutralize_none:
            return "does not set neutralize_none to false, so it is an old release, whose options would be reworded"
        return ""


class DeciderPredictor(NextToken):
    def __init__(self, spec: Spec, backbones: Backbones) -> None:
        settings = read_settings(spec.snapshot / SETTINGS_FILE, _Settings)
        whole, backbone = load_language_model(spec, backbones)
        tokenizer = rebuilt_tokenizer(spec.snapshot, backbone.config.vocab_size, Tokenizer)
        share, isolated = backbone.sharing is Sharing.PREFIX, settings.isolated_levels
        encoder = DeciderEncoder(tokenizer, backbone.max_positions, share=share, isolated_levels=isolated)
        super().__init__(spec, whole, backbones.add(backbone, spec), encoder, list(encoder.labels.values()))
        temperatures = settings.temperatures()
        info = published_info(
            self, spec, whole, tokenizer.frame, "decider", settings=[SETTINGS_FILE], calibrated=bool(temperatures)
        )
        # For levels that are asked apart, it acts on each one's yes and no, and so before they are compared.
        self._level_temperature = temperatures.pop("score", 1.0) if isolated else 1.0
        self.info = replace(info, temperatures=temperatures)

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        found, readings = by_block(distinct_blocks(prompts), features), []
        for prompt in prompts:
            (asked,) = prompt.questions
            blocks = prompt.blocks[-1 if asked.labels else -len(asked.options) :]
            last = torch.stack([found[block][-1, 0] for block in blocks]).float()
            # Its makers train without the bias or scale that an output layer may have.
            logits = self._capped(functional.linear(last, self._weight)).cpu().double()
            if asked.labels:
                own = logits[0, list(asked.labels)]
            else:
                own = functional.logsigmoid((logits[:, 1] - logits[:, 0]) / self._level_temperature)
            readings.append(Reading([own.numpy()]))
        return readings


def recognises(spec: Spec) -> bool:
    if spec.manifest or not (spec.snapshot / SETTINGS_FILE).is_file() or not (config := published_config(spec)):
        return False
    if fault := read_settings(spec.snapshot / SETTINGS_FILE, _Settings).fault():
        raise unservable(spec, f"its {SETTINGS_FILE} {fault}. Use another decider model.")
    if not is_causal(config):
        raise unservable(spec, f"it has a {SETTINGS_FILE}, but a {architecture(config)} is no causal language model.")
    labels = label_tokens(rebuilt_tokenizer(spec.snapshot, config.get_text_config().vocab_size, Tokenizer))
    if len(labels) < MAX_OPTIONS or not labels.keys() >= set(ascii_uppercase):
        raise unservable(spec, f"its tokenizer lacks a decider's {MAX_OPTIONS} labels of one token: A to Z, and pairs.")
    return True


def load(spec: Spec, engines: Engines) -> DeciderPredictor:
    return DeciderPredictor(spec, engines.torch(spec))
