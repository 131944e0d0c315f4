"""The backbone's features for examples: computed with gradients, or frozen and cached on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from schema_head.model.backbones.base import Backbone
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.model.head import SchemaHead
from schema_head.model.pooling import Tap
from schema_head.model.tensors import read_tensors
from schema_head.render.blocks import Block, Sharing, computed_tokens, distinct_blocks
from schema_head.training.examples import Example, prompts_of
from schema_head.training.workspace import save_whole

SHARD_EXAMPLES = 256  # A kill loses at most one shard: some seconds of work.
PREFILL_EXAMPLES = 8


@dataclass(frozen=True)
class Extractor:
    backbone: Backbone
    taps: Sequence[Tap]
    bfloat16: bool
    whole_rows: bool = False  # Each block is read together with its parents, and shares nothing.

    def __call__(self, examples: Sequence[Example]) -> Tensor:
        return self.blocks(distinct_blocks(prompts_of(examples)))

    def blocks(self, blocks: Sequence[Block]) -> Tensor:
        with torch.autocast(self.backbone.device.type, torch.bfloat16, enabled=self.bfloat16):
            if not (self.whole_rows and any(block.parents for block in blocks)):
                return self.backbone.prefill(blocks, self.taps)
            assert isinstance(self.backbone, StockBackbone)
            rows = self.backbone.read_rows([(*block.parents, block) for block in blocks], self.taps)
            return torch.cat([features[-len(block.ids) :] for block, features in zip(blocks, rows, strict=True)])

    def checkpointed(self) -> "Extractor":
        """Trades time for memory: each of the backbone's layers is computed again in the backward pass."""
        again = partial(partial, checkpoint, use_reentrant=False)
        if isinstance(self.backbone, T5Backbone):  # It has a layer loop of its own.
            self.backbone.run_layer = again(self.backbone.run_layer)  # type: ignore[method-assign]
        for layer in self.backbone.stack:
            layer.forward = again(layer.forward)
        # A layer that runs twice would write twice to the key/value cache that holds a prefix.
        return replace(self, whole_rows=self.backbone.sharing is Sharing.PREFIX)


@torch.no_grad()
def cached_features(examples: Sequence[Example], extract: Extractor, stem: Path, progress: Progress) -> list[Tensor]:
    """Computes each example's features, and saves them in shards. Those of an earlier run are read back."""
    task = progress.add_task("Frozen features", total=len(examples))
    features: list[Tensor] = []
    for start in range(0, len(examples), SHARD_EXAMPLES):
        shard, path = examples[start : start + SHARD_EXAMPLES], Path(f"{stem}-{start}.safetensors")
        if not path.exists():
            parts = []
            for at in range(0, len(shard), PREFILL_EXAMPLES):
                raw = extract(shard[at : at + PREFILL_EXAMPLES]).float()
                # The head normalises each tap anyway; doing it first keeps T5's large activations within float16.
                parts.append(functional.rms_norm(raw, raw.shape[-1:]).half().cpu())
                progress.update(task, completed=start + at)
            save_whole({"features": torch.cat(parts)}, path)
        features += read_tensors(path)["features"].split([computed_tokens(example.prompts) for example in shard])
        progress.update(task, completed=len(features))
    progress.remove_task(task)
    return features


@torch.no_grad()
def equalise_channels(head: SchemaHead, features: Tensor) -> None:
    """Start the tap norms so that every channel has unit size. A few huge channels would otherwise drown the rest."""
    size = features.float().square().mean(0).sqrt()
    for tap_norm, channels in zip(head.tap_norms, size, strict=True):
        tap_norm.get_parameter("weight").copy_(1 / channels.clamp(min=0.1 * float(channels.median())))
