"""A folder like `multi`'s: an option's logit is an NLI model's log-odds, plus its likeness to the state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.shared import Backbones, shards
from schema_head.model.encoders import TOKENIZER_FILE, load_tokenizer, unit_vectors
from schema_head.model.fingerprint import fingerprint
from schema_head.model.folder import ShortlistPrompt
from schema_head.model.kinds import Engines
from schema_head.model.kinds.entailment import EntailmentPredictor
from schema_head.model.label_term import join
from schema_head.model.passes import Reading
from schema_head.model.predictor import Pause, no_pause
from schema_head.model.spec import Spec
from schema_head.render.blocks import Prompt
from schema_head.render.shortlist import ShortlistEncoder, Windows, candidates, shortlisted

WINDOWS_AT_ONCE = 32


class ShortlistPredictor(EntailmentPredictor):
    def __init__(self, spec: Spec, backbones: Backbones, stored: ShortlistPrompt) -> None:
        super().__init__(spec, backbones)
        second = replace(spec, backbone=stored.encoder, commit=None)
        self._stored, self._second, first = stored, backbones.get(second), self.backbone
        self.encoder = ShortlistEncoder(
            load_tokenizer(spec.snapshot, first),
            partial(unit_vectors, first),
            first.max_positions,
            load_tokenizer(second.snapshot, self._second.backbone),
        )
        wording = self.info.fingerprint + stored.model_dump_json(exclude={"encoder"})
        own = fingerprint(wording, [second.snapshot / TOKENIZER_FILE], shards(second.snapshot))
        names = [*self.info.architectures, type(self._second.backbone.module).__name__]
        self.info = replace(self.info, fingerprint=own, label_scheme=self.encoder.name, architectures=names)

    def prefill(self, prompts: Sequence[Prompt], pause: Pause = no_pause) -> Tensor:
        """For each hypothesis, its log-odds and its likeness. One that is not read gets the lowest odds that are."""
        asked = list(candidates(prompts))
        vectors = self._vectors(list(dict.fromkeys(text for one in asked for text in one.compared)), pause)
        likeness = [[float(vectors[one.compared[0]] @ vectors[text]) for text in one.compared[1:]] for one in asked]
        lists = list(map(shortlisted, asked, likeness))
        read = [replace(one, blocks=tuple(own.values())) for one, own in zip(asked, lists, strict=True)]
        odds, rows = iter(self._log_odds(super().prefill(read, pause))), []
        for own, alike in zip(lists, likeness, strict=True):
            found = {at: next(odds) for at in own}
            rows += [(found.get(at, min(found.values())), value) for at, value in enumerate(alike)]
        return torch.tensor(rows)

    def _vectors(self, texts: Sequence[Windows], pause: Pause) -> dict[Windows, Tensor]:
        shared, windows, means = self._second, [window for text in texts for window in text], []
        for start in range(0, len(windows), WINDOWS_AT_ONCE):
            pause()
            with shared.lock:
                shared.adapters.select(None)  # A fixed-label model may have the same encoder.
                features = shared.backbone.prefill(part := windows[start : start + WINDOWS_AT_ONCE], ["final"])
            means += [own.mean(0) for own in by_block(part, features[:, 0].float()).values()]
        return dict(zip(texts, join(torch.stack(means), texts), strict=True))

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        asked, readings = list(candidates(prompts)), []
        for prompt, rows in zip(asked, features.split([len(one.hypotheses) for one in asked]), strict=True):
            (odds, likeness), kind = rows.double().numpy().T, prompt.questions[0].type
            logits = odds + self._stored.likeness[kind] * likeness
            lone = kind == "noul" and len(logits) == 1
            readings.append(Reading([np.append(logits, self._stored.even_odds) if lone else logits]))
        return readings


def recognises(spec: Spec) -> bool:
    return bool(spec.manifest and isinstance(spec.manifest.prompt, ShortlistPrompt))


def load(spec: Spec, engines: Engines) -> ShortlistPredictor:
    assert spec.manifest and isinstance(spec.manifest.prompt, ShortlistPrompt)
    return ShortlistPredictor(spec, engines.torch(spec), spec.manifest.prompt)
