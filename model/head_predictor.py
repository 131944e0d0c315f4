"""The predictor that is a backbone, an adapter and a schema head."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.shared import Shared
from schema_head.model.head import SchemaHead
from schema_head.model.nodes import index_nodes
from schema_head.model.passes import ByPrompt, all_prompts, by_question, passes
from schema_head.model.predictor import Info, Logits, Pause, no_pause
from schema_head.model.runtime import without_cudnn_attention
from schema_head.model.stopwatch import Stopwatch
from schema_head.protocol import Request
from schema_head.render.blocks import Block, Encoded, Encoder, Prompt, distinct_blocks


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
        return self.shared.backbone.cost([block for block in distinct_blocks(all_prompts(batch)) if not block.constant])

    @torch.inference_mode()
    @without_cudnn_attention()
    def logits(self, batch: Sequence[Encoded], *, plain: bool = False, pause: Pause = no_pause) -> Logits:
        """`pause` is called between passes, and within one where the backbone can."""
        backbone, taps = self.shared.backbone, self.head.taps
        by_prompt: ByPrompt = {}
        prefill_ms = head_ms = 0.0
        with self.shared.lock:
            watch = Stopwatch(backbone.device, pause, lambda: self.shared.adapters.select(self.adapter))
            for part in passes(batch, shared=not plain, mixed=backbone.mixes_requests):
                watch.step_aside()
                if plain:
                    groups = [([one], row) for one, row in zip(part, backbone.prefill_rows(part, taps), strict=True)]
                else:
                    groups = [(part, self._prefill(distinct_blocks(part), watch.step_aside))]
                prefill_ms += watch.lap()
                for members, features in groups:
                    by_prompt |= self._head(members, features, as_row=plain)
                head_ms += watch.lap()
        by_request = {encoded: by_question(encoded, by_prompt) for encoded in batch}
        return Logits(by_request, prefill_ms, head_ms)

    def _prefill(self, blocks: Sequence[Block], pause: Pause) -> Tensor:
        backbone, taps = self.shared.backbone, self.head.taps
        if not any(block.constant for block in blocks):
            return backbone.prefill(blocks, taps, pause)
        new = [block for block in blocks if block not in self._constants]
        found = by_block(new, backbone.prefill(new, taps, pause))
        self._constants.update((block, part.clone()) for block, part in found.items() if block.constant)
        return torch.cat([(self._constants if block.constant else found)[block] for block in blocks])

    def _head(self, prompts: Sequence[Prompt], features: Tensor, as_row: bool) -> ByPrompt:
        # In a row of its own, even a block that occurs twice has tokens of its own.
        seen = [Prompt((Block(p.ids),), p.state, p.questions) for p in prompts] if as_row else prompts
        flat = self.head(features, index_nodes(seen, features.device)).cpu().double()
        parts = iter(flat.split([len(question.options) for prompt in prompts for question in prompt.questions]))
        return {prompt: [next(parts).numpy() for _ in prompt.questions] for prompt in prompts}
