"""What every backbone offers to the head."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel

from model.backbones.state_cache import StateCache
from model.head import Tap
from model.packing import pack_linears
from render.blocks import Block, Prompt
from render.images import Vision

MAX_POSITIONS = 2**31  # For a backbone that states no limit of its own.

Pause = Callable[[], None]


def no_pause() -> None:
    """The default, where nothing else waits for the backbone."""


class Sharing(Enum):
    """Which parents a block may have."""

    NONE = auto()
    PREFIX = auto()  # One, and the result is that of the two read as one text.
    WINDOWS = auto()  # Any number, which do not see the child.


class Backbone(ABC):
    """Features are [tokens, taps, hidden], with no padding among the tokens."""

    sharing = Sharing.NONE
    chat = False  # Whether its text goes inside the tokenizer's chat template.
    vision: Vision | None = None
    max_positions = MAX_POSITIONS
    checkpointing = False
    cache: StateCache | None = None  # Only a backbone that shares windows can use one.

    def __init__(self, module: PreTrainedModel) -> None:
        self.module = module
        self.text_model: PreTrainedModel = getattr(module, "language_model", module)
        self.config = self.text_model.config
        self.layers: int = self.config.num_hidden_layers
        self.hidden_size: int = self.config.hidden_size
        # The layers that a tap can name. Empty where an architecture keeps no list of them.
        lists = (part for part in self.text_model.modules() if isinstance(part, nn.ModuleList))
        self.stack: list[nn.Module] = next((list(part) for part in lists if len(part) == self.layers), [])
        self.lock = threading.RLock()  # Held for a pass, since taps and the active adapter are state on the module.
        self.active_adapter: str | None = None

    @property
    def device(self) -> torch.device:
        return self.module.device

    def checkpoint_layers(self) -> None:
        """Trade time for memory in training: each layer's activations are computed again in the backward pass."""
        self.checkpointing = True
        for layer in self.stack:
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)

    def pack(self) -> None:
        """Lay the weights out for serving. The backbone can no longer be trained."""
        if self.sharing is not Sharing.NONE:  # Other architectures may read a layer's weight without calling it.
            pack_linears(self.text_model)

    def cached(self, blocks: Sequence[Block], taps: Sequence[Tap]) -> Collection[Block]:
        """The blocks that `prefill` would take from the cache."""
        return ()

    @abstractmethod
    def cost(self, blocks: Sequence[Block]) -> int:
        """The tokens that `prefill` computes, padding included."""

    @abstractmethod
    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause = no_pause) -> Tensor:
        """The features of the blocks laid end to end, each computed once. Parents come before their children.

        A backbone that keeps no state on its modules during a pass calls `pause` between its layers.
        """

    @abstractmethod
    def prefill_rows(self, prompts: Sequence[Prompt], taps: Sequence[Tap]) -> list[Tensor]:
        """The plain path: the features of each prompt, from full padded rows that share nothing."""


def by_block(blocks: Sequence[Block], rows: Tensor) -> dict[Block, Tensor]:
    """Cuts up a tensor that has a row for each token of the blocks."""
    return dict(zip(blocks, rows.split([len(block.ids) for block in blocks]), strict=True))
