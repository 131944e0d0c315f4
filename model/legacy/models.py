"""The kind of model that only older folders hold: template version 1, `branched`, or a label term inside the head."""

from functools import partial

from schema_head.model import head_files
from schema_head.model.encoders import load_tokenizer, paired_encoder
from schema_head.model.kinds import Engines, labels
from schema_head.model.kinds.head import HeadPredictor
from schema_head.model.legacy.branched import BranchedEncoder, branches
from schema_head.model.legacy.label_head import LabelHead, LabelHeadEncoder, LabelHeadPredictor
from schema_head.model.legacy.prose import first_prose
from schema_head.model.predictor import Predictor
from schema_head.model.spec import Spec
from schema_head.protocol import SetupError
from schema_head.render.blocks import Sharing
from schema_head.render.paired import PairedEncoder
from schema_head.render.prose import prose
from schema_head.render.texts import Texts


def recognises(spec: Spec) -> bool:
    if not (spec.head and spec.manifest and (template := spec.manifest.template)):
        return False
    return template.version == 1 or branches(template) or (template.layout == "apart" and not spec.manifest.pooling)


def load(spec: Spec, engines: Engines) -> Predictor:
    manifest = spec.manifest
    assert spec.head and manifest and manifest.template
    template, written = manifest.template, first_prose if manifest.template.version == 1 else prose
    if manifest.pooling:
        return labels.load(spec, engines, written)
    backbone = (shared := engines.torch(spec).get(spec)).backbone
    if template.layout == "apart":
        count = sum(len(known.question.options) for known in manifest.questions.values())
        head = head_files.load_head(spec.head, backbone, partial(LabelHead, labels=count))
        texts = Texts(template, load_tokenizer(spec.tokenizer_folder, backbone), written)
        fixed = LabelHeadEncoder(template, texts, manifest.questions, backbone.max_positions)
        return LabelHeadPredictor(spec, shared, fixed, head, manifest.wording())
    if template.layout == "branched" and backbone.sharing is not Sharing.WINDOWS:
        whole = template.window_tokens >= template.max_state_tokens
        if not (whole and backbone.sharing is Sharing.PREFIX):
            raise SetupError(f"A {backbone.config.model_type} backbone cannot do this model's branched layout.")
    kind = BranchedEncoder if branches(template) else PairedEncoder
    encoder = paired_encoder(template, backbone, spec.tokenizer_folder, written, kind)
    return HeadPredictor(spec, shared, encoder, head_files.load_head(spec.head, backbone), manifest.wording())
