"""What every backbone offers to the head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from model.head import Tap
from render.blocks import Block, Prompt


class Backbone(ABC):
    """Features are [tokens, taps, hidden], with no padding among the tokens."""

    def __init__(self, module: PreTrainedModel) -> None:
        self.module = module
        self.config = module.config.get_text_config()
        self.layers: int = self.config.num_hidden_layers
        self.hidden_size: int = self.config.hidden_size

    @property
    def device(self) -> torch.device:
        return self.module.device

    @abstractmethod
    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap]) -> Tensor:
        """The features of the blocks laid end to end, each computed once. Parents come before their children."""

    @abstractmethod
    def prefill_rows(self, prompts: Sequence[Prompt], taps: Sequence[Tap]) -> list[Tensor]:
        """The plain path: the features of each prompt, from one full padded row apiece."""
