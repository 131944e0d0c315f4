"""A backbone, its adapter and a head: prompts in, logits out."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.adapters import select_adapter
from model.backbones.base import Backbone
from model.head import SchemaHead
from model.nodes import index_nodes
from render.blocks import Block, Prompt, distinct_blocks

# A pass takes one prompt and at most this many more tokens, which bounds the memory of the largest requests.
PASS_TOKENS = 16384

ByPrompt = dict[Prompt, list[NDArray[np.float64]]]  # For each question of a prompt, its options in canonical order.


@dataclass(frozen=True)
class Logits:
    by_prompt: ByPrompt
    prefill_ms: float
    head_ms: float


@dataclass(frozen=True)
class Network:
    backbone: Backbone
    head: SchemaHead
    adapter: str | None = None  # Its name on the backbone, unless it is merged.

    def cost(self, prompts: Sequence[Prompt]) -> int:
        return self.backbone.cost(distinct_blocks(prompts))

    @torch.inference_mode()
    def logits(self, prompts: Sequence[Prompt], *, plain: bool = False) -> Logits:
        """`plain` shares nothing and runs the head a prompt at a time. Tests and benchmarks compare against it."""
        backbone, taps = self.backbone, self.head.taps
        by_prompt: ByPrompt = {}
        prefill_seconds = head_seconds = 0.0
        with backbone.lock:
            select_adapter(backbone, self.adapter)
            for part in _passes(prompts, shared=not plain):
                started = self._now()
                if plain:
                    batches = [
                        ([prompt], row) for prompt, row in zip(part, backbone.prefill_rows(part, taps), strict=True)
                    ]
                else:
                    batches = [(part, backbone.prefill(distinct_blocks(part), taps))]
                prefilled = self._now()
                for members, features in batches:
                    by_prompt |= self._head(members, features, as_row=plain)
                prefill_seconds += prefilled - started
                head_seconds += self._now() - prefilled
        return Logits(by_prompt, 1000 * prefill_seconds, 1000 * head_seconds)

    def _head(self, prompts: Sequence[Prompt], features: Tensor, as_row: bool) -> ByPrompt:
        # In a row of its own, even a block that occurs twice has tokens of its own.
        seen = [Prompt((Block(p.ids),), p.state, p.questions) for p in prompts] if as_row else prompts
        flat = self.head(features, index_nodes(seen, features.device)).cpu().double()
        parts = iter(flat.split([len(question.options) for prompt in prompts for question in prompt.questions]))
        return {prompt: [next(parts).numpy() for _ in prompt.questions] for prompt in prompts}

    def _now(self) -> float:
        if self.backbone.device.type != "cpu":
            torch.accelerator.synchronize(self.backbone.device)
        return time.perf_counter()


def _passes(prompts: Sequence[Prompt], *, shared: bool) -> Iterator[list[Prompt]]:
    part: list[Prompt] = []
    seen: set[Block] = set()
    extra = 0
    for prompt in prompts:
        if part:
            extra += sum(len(block.ids) for block in prompt.blocks if not (shared and block in seen))
            if extra > PASS_TOKENS:
                yield part
                part, seen, extra = [], set(), 0
        part.append(prompt)
        seen.update(prompt.blocks)
    yield part
