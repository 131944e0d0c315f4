"""The predictor of a fixed-label model: a sentence encoder, and a linear term on its vector."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from schema_head.model.backbones.shared import Shared
from schema_head.model.label_term import LabelTerm, join
from schema_head.model.passes import all_prompts, passes
from schema_head.model.predictor import Info, Logits, Pause, Remarks, no_pause
from schema_head.model.runtime import without_cudnn_attention
from schema_head.model.stopwatch import Stopwatch
from schema_head.protocol import Array, Request
from schema_head.render.blocks import Encoded, Encoder, Prompt, distinct_blocks
from schema_head.render.known import CATCH_ALL_ROW, Known, label_rows

# A catch-all's odds against the best label are the out-of-scope score to this power. So it wins just above 1.
CATCH_ALL_POWER = 8
LEAST_SCORE = 0.01


class LabelPredictor:
    def __init__(
        self,
        info: Info,
        encoder: Encoder,
        shared: Shared,
        term: LabelTerm,
        adapter: str | None,
        known: Mapping[str, Known],
    ) -> None:
        self.info, self.encoder, self.shared, self._term, self._adapter = info, encoder, shared, term, adapter
        self._known, self._rows = known, label_rows(known)
        self._question_of = {row: key for key, rows in self._rows.items() for row in rows}

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        return self.encoder.encode(request, max_work)

    def cost(self, batch: Sequence[Encoded]) -> int:
        return self.shared.backbone.cost(distinct_blocks(all_prompts(batch)))

    @torch.inference_mode()
    @without_cudnn_attention()
    def logits(self, batch: Sequence[Encoded], *, plain: bool = False, pause: Pause = no_pause) -> Logits:
        backbone, term, parts = self.shared.backbone, self._term, []
        with self.shared.lock:
            watch = Stopwatch(backbone.device, pause, lambda: self.shared.adapters.select(self._adapter))
            for part in passes(batch, shared=not plain, mixed=backbone.mixes_requests):
                watch.step_aside()
                windows = distinct_blocks(part)
                if plain:
                    features = torch.cat(backbone.prefill_rows([Prompt((one,), (), ()) for one in windows], term.taps))
                else:
                    features = backbone.prefill(windows, term.taps, watch.step_aside)
                parts.append(join(term.pool(features, windows), [prompt.blocks for prompt in part]))
            prefill_ms = watch.lap()
        vectors = torch.cat(parts)
        logits, distances = (table.cpu().double().numpy() for table in (term.linear(vectors), term.distances(vectors)))
        by_request, remarks = {}, {}
        for encoded, own, apart in zip(batch, logits, distances, strict=True):
            by_request[encoded], remarks[encoded] = self._select(encoded, own, apart)
        return Logits(by_request, prefill_ms, watch.lap(), remarks=remarks)

    def _select(self, encoded: Encoded, logits: Array, distances: Array) -> tuple[list[Array], Remarks]:
        """The logits of the labels that each question offers, from those of all labels."""
        (prompt,) = encoded.prompts
        answers, scores, warnings = [], {}, []
        for index, asked in enumerate(prompt.questions):
            key = self._question_of[max(asked.labels)]
            rows, chosen = self._rows[key], logits[list(asked.labels)]
            best = rows[logits[rows].argmax()]
            if best not in asked.labels:
                name = list(self._known[key].question.options)[best - rows.start]
                warnings.append(
                    f"The label {name!r} would have won the question {key!r}, but the request leaves it out. "
                    "Send no questions to be asked all of the model's labels."
                )
            if line := self._known[key].scope_line:
                scores[index] = score = max(float(distances[rows].min()) / line, LEAST_SCORE)
                if CATCH_ALL_ROW in asked.labels:
                    offered = max(logits[row] for row in asked.labels if row != CATCH_ALL_ROW)
                    left_out = [logits[row] for row in rows if row not in asked.labels]
                    catch_all = max([offered + CATCH_ALL_POWER * math.log(score), *left_out])
                    chosen[asked.labels.index(CATCH_ALL_ROW)] = catch_all
            answers.append(np.tile(chosen, (len(encoded.rotations), 1)))
        return answers, Remarks(scores, warnings)
