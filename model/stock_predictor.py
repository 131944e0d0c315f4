"""The predictor for a model that is served as it was published, with no head of ours."""

import threading
from collections.abc import Callable, Sequence

import torch

from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.passes import ByPrompt, all_prompts, by_question, passes
from schema_head.model.predictor import Info, Logits, Pause, no_pause
from schema_head.model.runtime import without_cudnn_attention
from schema_head.model.stopwatch import Stopwatch
from schema_head.protocol import Array, Request
from schema_head.render.blocks import Encoded, Encoder, Prompt, distinct_blocks

# The logits of prompts that each hold one question. The flag asks for the plain path.
Readout = Callable[[Sequence[Prompt], bool], list[Array]]


class StockPredictor:
    def __init__(self, info: Info, encoder: Encoder, backbone: StockBackbone, readout: Readout) -> None:
        self.info, self.encoder, self.backbone, self._readout = info, encoder, backbone, readout
        self._lock = threading.RLock()

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        return self.encoder.encode(request, max_work)

    def cost(self, batch: Sequence[Encoded]) -> int:
        return self.backbone.cost(distinct_blocks(all_prompts(batch)))

    @torch.inference_mode()
    @without_cudnn_attention()
    def logits(self, batch: Sequence[Encoded], *, plain: bool = False, pause: Pause = no_pause) -> Logits:
        by_prompt: ByPrompt = {}
        with self._lock:
            watch = Stopwatch(self.backbone.device, pause)
            with self.backbone.pausing(watch.step_aside):
                for part in passes(batch, shared=not plain, mixed=self.backbone.mixes_requests):
                    by_prompt |= {prompt: [row] for prompt, row in zip(part, self._readout(part, plain), strict=True)}
            prefill_ms = watch.lap()
        return Logits({encoded: by_question(encoded, by_prompt) for encoded in batch}, prefill_ms, 0.0)
