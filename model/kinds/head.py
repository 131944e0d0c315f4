"""A model folder with a schema head, as the bundled `base` and `large` are."""

import sys
from collections.abc import Sequence
from functools import cached_property, partial
from weakref import WeakKeyDictionary

from torch import Tensor

from schema_head.model import head_files
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.model.backbones.watching import Watcher
from schema_head.model.encoders import paired_encoder
from schema_head.model.head import SchemaHead
from schema_head.model.kinds import Engines
from schema_head.model.nodes import index_nodes
from schema_head.model.passes import Reading
from schema_head.model.predictor import Gaze, Pause, no_pause
from schema_head.model.spec import Spec
from schema_head.model.trained import Trained
from schema_head.render.blocks import Prompt, distinct_blocks


class HeadPredictor(Trained[SchemaHead]):
    weights_file = head_files.WEIGHTS_FILE

    @cached_property
    def _gazes(self) -> WeakKeyDictionary[Prompt, Gaze]:
        """What `prefill` leaves for `read`."""
        return WeakKeyDictionary()

    def prefill(self, prompts: Sequence[Prompt], pause: Pause = no_pause) -> Tensor:
        if not (watched := [prompt for prompt in prompts if prompt.watched]):
            return super().prefill(prompts, pause)
        assert isinstance(self.backbone, T5Backbone) and self.info.texts
        features = self.backbone.prefill(distinct_blocks(prompts), self.taps, pause, watcher := Watcher(watched))
        self._gazes.update(watcher.gazes(partial(self.info.texts.ids, limit=sys.maxsize)))
        return features

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        flat = self.head(features, index_nodes(prompts, features.device)).cpu().double()
        parts = iter(flat.split([len(question.options) for prompt in prompts for question in prompt.questions]))
        return [
            Reading([next(parts).numpy() for _ in one.questions], gaze=self._gazes.pop(one, None)) for one in prompts
        ]


def recognises(spec: Spec) -> bool:
    return bool(spec.head and spec.manifest and spec.manifest.template)


def load(spec: Spec, engines: Engines) -> HeadPredictor:
    assert spec.head and spec.manifest and spec.manifest.template
    shared = engines.torch(spec).get(spec)
    head = head_files.load_head(spec.head, shared.backbone)
    encoder = paired_encoder(spec.manifest.template, shared.backbone, spec.tokenizer_folder)
    return HeadPredictor(spec, shared, encoder, head, spec.manifest.wording())
