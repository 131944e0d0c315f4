"""A checkpoint in the published `schema-v1` format, or a model folder that was continued from one."""

import torch

from schema_head.model import head_files
from schema_head.model.backbones.base import Backbone
from schema_head.model.encoders import joint_encoder
from schema_head.model.head import HeadSizes, SchemaHead
from schema_head.model.kinds import Engines
from schema_head.model.kinds.head import HeadPredictor
from schema_head.model.spec import Spec
from schema_head.protocol import SetupError
from schema_head.render import schema_v1

_RANDOM_HEAD = HeadSizes(d=32, heads=2, ffn=64, ord_hidden=16, route_blocks=1, interact_blocks=1)


def recognises(spec: Spec) -> bool:
    if spec.head and (template := head_files.read_head_config(spec.head).head.template) != schema_v1.NAME:
        raise SetupError(f"{spec.head} was trained on the template {template}. Give its model folder as --model.")
    return spec.head is not None or spec.tiny is not None


def load(spec: Spec, engines: Engines) -> HeadPredictor:
    shared = engines.torch(spec).get(spec)
    head = head_files.load_head(spec.head, shared.backbone) if spec.head else _random_head(shared.backbone)
    preview = head_files.read_head_config(spec.head).preview if spec.head else True
    shape = {"preview": preview, "isolate": spec.isolate_questions}
    encoder = joint_encoder(shared.backbone, spec.tokenizer_folder, head.sizes.max_nodes, **shape)
    return HeadPredictor(spec, shared, encoder, head, shape)


def _random_head(backbone: Backbone) -> SchemaHead:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return SchemaHead(_RANDOM_HEAD, backbone.hidden_size, ["final"]).to(backbone.device)
