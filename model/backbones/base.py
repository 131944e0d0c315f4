"""What every backbone offers: the features of blocks. Adapters and training are built around it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from schema_head.model.pooling import Tap
from schema_head.model.predictor import Pause, no_pause
from schema_head.render.blocks import Block, Sharing
from schema_head.render.images import Vision

MAX_POSITIONS = 2**31  # For a backbone that states no limit of its own.


class Backbone(ABC):
    """A pretrained network that gives features: [tokens, taps, hidden], with no padding among the tokens."""

    sharing = Sharing.NONE
    chat = False  # Whether its text goes inside the tokenizer's chat template.
    vision: Vision | None = None
    max_positions = MAX_POSITIONS
    int8 = False  # Whether its linear layers are served so.

    def __init__(self, module: PreTrainedModel) -> None:
        self.module = module
        self.text_model: PreTrainedModel = getattr(module, "language_model", module)
        self.config = self.text_model.config
        self.layers: int = self.config.num_hidden_layers
        self.hidden_size: int = self.config.hidden_size
        # The layers that a tap can name. Empty where an architecture keeps no list of them.
        lists = (part for part in self.text_model.modules() if isinstance(part, nn.ModuleList))
        self.stack: list[nn.Module] = next((list(part) for part in lists if len(part) == self.layers), [])

    @property
    def device(self) -> torch.device:
        return self.module.device

    @property
    def precision(self) -> str:
        return "int8" if self.int8 else str(self.module.dtype).removeprefix("torch.")

    @property
    def mixes_requests(self) -> bool:
        """Whether requests may share a pass. Padding moves a sum's last bit, which int8 can round into a whole step."""
        return not self.int8

    @abstractmethod
    def cost(self, blocks: Sequence[Block]) -> int:
        """The tokens that `prefill` computes, padding included."""

    @abstractmethod
    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause = no_pause) -> Tensor:
        """The features of the blocks laid end to end, each computed once. Parents come before their children.

        `pause` is called at least once in each layer, and may run another pass.
        """


def by_block(blocks: Sequence[Block], rows: Tensor) -> dict[Block, Tensor]:
    """Cuts up a tensor that has a row for each token of the blocks."""
    return dict(zip(blocks, rows.split([len(block.ids) for block in blocks]), strict=True))
