"""What the predictors that torch runs have in common: a backbone, its passes, and their times."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from schema_head.model.backbones.shared import Shared
from schema_head.model.passes import Reading, all_prompts, gathered, passes
from schema_head.model.pooling import Tap
from schema_head.model.predictor import Info, Logits, Pause, no_pause
from schema_head.model.runtime import now, without_cudnn_attention
from schema_head.model.spec import Spec
from schema_head.protocol import Request
from schema_head.render.blocks import Encoded, Encoder, Prompt, distinct_blocks


class Network(ABC):
    """A backbone, and a way to read logits from its features, which each kind gives as `read`."""

    info: Info
    taps: Sequence[Tap] = ("final",)
    adapter: str | None = None  # Its name among the backbone's.

    def __init__(self, shared: Shared, encoder: Encoder) -> None:
        self.shared, self.backbone, self.encoder = shared, shared.backbone, encoder

    @abstractmethod
    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        """Each prompt's logits, from what `prefill` gave for those prompts."""

    def prefill(self, prompts: Sequence[Prompt], pause: Pause = no_pause) -> Tensor:
        """The features of the prompts' distinct blocks, laid end to end."""
        return self.backbone.prefill(distinct_blocks(prompts), self.taps, pause)

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        return self.encoder.encode(request, max_work)

    def cost(self, batch: Sequence[Encoded]) -> int:
        return self.backbone.cost(distinct_blocks(all_prompts(batch)))

    @torch.inference_mode()
    @without_cudnn_attention()
    def logits(self, batch: Sequence[Encoded], *, pause: Pause = no_pause) -> Logits:
        readings: dict[Prompt, Reading] = {}
        prefill = head = paused = 0.0

        def clock() -> float:
            """Seconds of this call's own work. It stands still while other requests run."""
            return now(self.backbone.device) - paused

        def step_aside() -> None:
            nonlocal paused
            began = time.perf_counter()
            pause()
            paused += time.perf_counter() - began
            self.shared.adapters.select(self.adapter)  # Another model may have run.

        with self.shared.lock:
            for prompts in passes(batch, mixed=self.backbone.mixes_requests):
                began = clock()
                step_aside()
                features, read = self.prefill(prompts, step_aside), clock()
                readings.update(zip(prompts, self.read(prompts, features), strict=True))
                prefill, head = prefill + read - began, head + clock() - read
        return gathered(batch, readings, 1000 * prefill, 1000 * head)

    def describe(self, spec: Spec, description: str, dated: Path, **facts: Any) -> Info:
        """Completes a kind's own `facts`. Without a model folder, `description` and the date of `dated` stand in."""
        backbone, manifest = self.backbone, spec.manifest
        sizes = facts.pop("sizes", {}) | {"layers": backbone.layers, "hidden_size": backbone.hidden_size}
        return Info(
            description=manifest.description if manifest else description,
            release_date=manifest.release_date if manifest else date.fromtimestamp(dated.stat().st_mtime),
            label_scheme=self.encoder.name,
            context_length=self.encoder.context_length,
            device=str(backbone.device),
            dtype=backbone.precision,
            attention=backbone.config._attn_implementation,
            reads_images=self.encoder.reads_images,
            temperatures=manifest.temperature_by_type if manifest else {},
            sizes=sizes,
            texts=getattr(self.encoder, "texts", None),  # A byte-level vocabulary lacks nothing, and has none.
            **facts,
        )
