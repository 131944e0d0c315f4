"""The predictor that is a backbone, an adapter and a schema head."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.shared import Shared
from schema_head.model.combining import combine
from schema_head.model.head import SchemaHead
from schema_head.model.nodes import index_nodes
from schema_head.model.predictor import Info, Logits, Pause, no_pause
from schema_head.model.runtime import now
from schema_head.protocol import Array, Request
from schema_head.render.blocks import Block, Encoded, Encoder, Prompt, distinct_blocks, token_count

# A pass takes one prompt and at most this many more tokens, which bounds the memory of the largest requests.
PASS_TOKENS = 16384

ByPrompt = dict[Prompt, list[Array]]  # For each question of a prompt, its options in canonical order.


@dataclass(frozen=True)
class HeadPredictor:
    info: Info
    encoder: Encoder
    shared: Shared
    head: SchemaHead
    adapter: str | None  # Its name among the backbone's.
    _constants: dict[Block, Tensor] = field(default_factory=dict)

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        return self.encoder.encode(request, max_work)

    def cost(self, batch: Sequence[Encoded]) -> int:
        return self.shared.backbone.cost([block for block in distinct_blocks(_prompts(batch)) if not block.constant])

    @torch.inference_mode()
    def logits(self, batch: Sequence[Encoded], *, plain: bool = False, pause: Pause = no_pause) -> Logits:
        """`pause` is called between passes, and within one where the backbone can."""
        backbone, taps = self.shared.backbone, self.head.taps
        by_prompt: ByPrompt = {}
        prefill_seconds = head_seconds = 0.0
        cached: dict[Block, bool] = {}

        def step_aside() -> None:
            nonlocal prefill_seconds
            paused = time.perf_counter()
            pause()
            prefill_seconds -= time.perf_counter() - paused
            self.shared.adapters.select(self.adapter)

        with self.shared.lock:
            for part in _passes(_prompts(batch), shared=not plain):
                started = now(backbone.device)
                step_aside()
                if plain:
                    groups = [([one], row) for one, row in zip(part, backbone.prefill_rows(part, taps), strict=True)]
                else:
                    features, hits = self._prefill(blocks := distinct_blocks(part), step_aside)
                    cached |= {block: cached.get(block, True) and block in hits for block in blocks}
                    groups = [(part, features)]
                prefilled = now(backbone.device)
                for members, features in groups:
                    by_prompt |= self._head(members, features, as_row=plain)
                prefill_seconds += prefilled - started
                head_seconds += now(backbone.device) - prefilled
        by_request = {encoded: _by_question(encoded, by_prompt) for encoded in batch}
        return Logits(by_request, 1000 * prefill_seconds, 1000 * head_seconds, frozenset(filter(cached.get, cached)))

    def _prefill(self, blocks: Sequence[Block], pause: Pause) -> tuple[Tensor, Collection[Block]]:
        """The features, and the blocks that came from the state cache."""
        backbone, cache, taps = self.shared.backbone, self.shared.cache, self.head.taps
        if not any(block.constant for block in blocks):
            if cache:
                return cache.prefill(blocks, taps, pause, self.adapter)
            return backbone.prefill(blocks, taps, pause), ()
        new = [block for block in blocks if block not in self._constants]
        found = by_block(new, backbone.prefill(new, taps, pause))
        self._constants.update((block, part.clone()) for block, part in found.items() if block.constant)
        return torch.cat([(self._constants if block.constant else found)[block] for block in blocks]), ()

    def _head(self, prompts: Sequence[Prompt], features: Tensor, as_row: bool) -> ByPrompt:
        # In a row of its own, even a block that occurs twice has tokens of its own.
        seen = [Prompt((Block(p.ids),), p.state, p.questions) for p in prompts] if as_row else prompts
        flat = self.head(features, index_nodes(seen, features.device)).cpu().double()
        parts = iter(flat.split([len(question.options) for prompt in prompts for question in prompt.questions]))
        return {prompt: [next(parts).numpy() for _ in prompt.questions] for prompt in prompts}


def _prompts(batch: Sequence[Encoded]) -> list[Prompt]:
    return [prompt for encoded in batch for prompt in encoded.prompts]


def _by_question(encoded: Encoded, by_prompt: ByPrompt) -> list[Array]:
    by_rotation = ([row for prompt in prompts for row in by_prompt[prompt]] for prompts in encoded.rotations)
    readings = [np.stack(rows) for rows in zip(*by_rotation, strict=True)]
    spans = pairwise(accumulate(encoded.readings or [1] * len(readings), initial=0))
    return [combine(np.stack(readings[start:stop])) for start, stop in spans]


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
