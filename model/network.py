"""A backbone, its adapter and a head: prompts in, logits out."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.adapters import select_adapter
from model.backbones.base import Backbone, Pause, by_block, no_pause
from model.head import SchemaHead
from model.nodes import index_nodes
from model.runtime import now
from render.blocks import Block, Prompt, distinct_blocks, token_count

# A pass takes one prompt and at most this many more tokens, which bounds the memory of the largest requests.
PASS_TOKENS = 16384

ByPrompt = dict[Prompt, list[NDArray[np.float64]]]  # For each question of a prompt, its options in canonical order.


@dataclass(frozen=True)
class Logits:
    by_prompt: ByPrompt
    prefill_ms: float
    head_ms: float
    cached: frozenset[Block]  # Those that earlier requests computed.


@dataclass(frozen=True)
class Network:
    backbone: Backbone
    head: SchemaHead
    adapter: str | None = None  # Its name on the backbone, unless it is merged.
    _constants: dict[Block, Tensor] = field(default_factory=dict)

    def cost(self, prompts: Sequence[Prompt]) -> int:
        return self.backbone.cost([block for block in distinct_blocks(prompts) if not block.constant])

    @torch.inference_mode()
    def logits(self, prompts: Sequence[Prompt], *, plain: bool = False, pause: Pause = no_pause) -> Logits:
        """`plain` shares nothing and runs the head a prompt at a time. Tests and benchmarks compare against it.

        `pause` is called between passes, and within one where the backbone can. It may raise, or run other prompts.
        """
        backbone, taps = self.backbone, self.head.taps
        by_prompt: ByPrompt = {}
        prefill_seconds = head_seconds = 0.0
        cached: dict[Block, bool] = {}

        def step_aside() -> None:
            nonlocal prefill_seconds
            paused = time.perf_counter()
            pause()
            prefill_seconds -= time.perf_counter() - paused
            select_adapter(backbone, self.adapter)

        with backbone.lock:
            for part in _passes(prompts, shared=not plain):
                started = now(backbone.device)
                step_aside()
                if plain:
                    batches = [
                        ([prompt], row) for prompt, row in zip(part, backbone.prefill_rows(part, taps), strict=True)
                    ]
                else:
                    blocks = distinct_blocks(part)
                    hits = backbone.cached(blocks, taps)
                    cached |= {block: cached.get(block, True) and block in hits for block in blocks}
                    batches = [(part, self._prefill(blocks, step_aside))]
                prefilled = now(backbone.device)
                for members, features in batches:
                    by_prompt |= self._head(members, features, as_row=plain)
                prefill_seconds += prefilled - started
                head_seconds += now(backbone.device) - prefilled
        return Logits(by_prompt, 1000 * prefill_seconds, 1000 * head_seconds, frozenset(filter(cached.get, cached)))

    def _prefill(self, blocks: Sequence[Block], pause: Pause) -> Tensor:
        if not any(block.constant for block in blocks):
            return self.backbone.prefill(blocks, self.head.taps, pause)
        new = [block for block in blocks if block not in self._constants]
        found = by_block(new, self.backbone.prefill(new, self.head.taps, pause))
        self._constants.update((block, part.clone()) for block, part in found.items() if block.constant)
        return torch.cat([(self._constants if block.constant else found)[block] for block in blocks])

    def _head(self, prompts: Sequence[Prompt], features: Tensor, as_row: bool) -> ByPrompt:
        # In a row of its own, even a block that occurs twice has tokens of its own.
        seen = [Prompt((Block(p.ids),), p.state, p.questions) for p in prompts] if as_row else prompts
        flat = self.head(features, index_nodes(seen, features.device)).cpu().double()
        parts = iter(flat.split([len(question.options) for prompt in prompts for question in prompt.questions]))
        return {prompt: [next(parts).numpy() for _ in prompt.questions] for prompt in prompts}


def _passes(prompts: Sequence[Prompt], *, shared: bool) -> Iterator[list[Prompt]]:
    part: list[Prompt] = []
    seen: set[Block] = set()
    extra = 0
    for prompt in prompts:
        if part:
            extra += token_count(block for block in prompt.blocks if not (shared and block in seen))
            if extra > PASS_TOKENS:
                yield part
                part, seen, extra = [], set(), 0
        part.append(prompt)
        seen.update(prompt.blocks)
    yield part
