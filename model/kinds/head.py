"""A model folder with a schema head, as the bundled `base` and `large` are."""

from collections.abc import Sequence

from torch import Tensor

from schema_head.model import head_files
from schema_head.model.encoders import paired_encoder
from schema_head.model.head import SchemaHead
from schema_head.model.kinds import Engines
from schema_head.model.nodes import index_nodes
from schema_head.model.passes import Reading
from schema_head.model.spec import Spec
from schema_head.model.trained import Trained
from schema_head.render.blocks import Prompt


class HeadPredictor(Trained[SchemaHead]):
    weights_file = head_files.WEIGHTS_FILE

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        flat = self.head(features, index_nodes(prompts, features.device)).cpu().double()
        parts = iter(flat.split([len(question.options) for prompt in prompts for question in prompt.questions]))
        return [Reading([next(parts).numpy() for _ in prompt.questions]) for prompt in prompts]


def recognises(spec: Spec) -> bool:
    return bool(spec.head and spec.manifest and spec.manifest.template)


def load(spec: Spec, engines: Engines) -> HeadPredictor:
    assert spec.head and spec.manifest and spec.manifest.template
    shared = engines.torch(spec).get(spec)
    head = head_files.load_head(spec.head, shared.backbone)
    encoder = paired_encoder(spec.manifest.template, shared.backbone, spec.tokenizer_folder)
    return HeadPredictor(spec, shared, encoder, head, spec.manifest.wording())
