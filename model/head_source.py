"""Finds and loads the models that have a schema head: model folders, and published checkpoints."""

import json
import logging
import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import torch

from schema_head.model import adapters, folder, head_files, label_term
from schema_head.model.backbones.base import Backbone
from schema_head.model.backbones.shared import Backbones, shards
from schema_head.model.encoders import joint_encoder, pooled_encoder, trained_encoder
from schema_head.model.fingerprint import fingerprint
from schema_head.model.head import HeadSizes, SchemaHead
from schema_head.model.head_predictor import HeadPredictor
from schema_head.model.hub import locate
from schema_head.model.label_predictor import LabelPredictor
from schema_head.model.label_term import LabelTerm
from schema_head.model.predictor import Info
from schema_head.model.settings import Location, ModelSettings
from schema_head.protocol import SetupError
from schema_head.render import schema_v1
from schema_head.render.blocks import Encoder

_RANDOM_HEAD = HeadSizes(d=32, heads=2, ffn=64, ord_hidden=16, route_blocks=1, interact_blocks=1)

_log = logging.getLogger("schema_head")


@dataclass(frozen=True)
class HeadFiles:
    manifest: folder.Manifest | None  # A published checkpoint has none.
    snapshot: Path  # With a random backbone, only its tokenizer and image settings are read.
    tokenizer: Path
    head: Path | None  # None: a random one, for a random backbone.
    adapter: Path | None

    def encoder(self, backbone: Backbone, head: SchemaHead | LabelTerm, *, isolate: bool) -> tuple[Encoder, object]:
        """With the settings that decide its prompts."""
        if (manifest := self.manifest) and manifest.template:
            wording = manifest.template.model_dump(exclude_defaults=True)
            if manifest.questions:
                # As a list, because the order of questions and options decides the rows of the linear term.
                wording["questions"] = [entry.question.model_dump_json() for entry in manifest.questions.values()]
            if manifest.pooling:
                wording |= manifest.pooling.model_dump() | {
                    "scope": [q.scope_line for q in manifest.questions.values()]
                }
            make = pooled_encoder if manifest.pooling else trained_encoder
            return make(manifest.template, backbone, self.tokenizer, manifest.questions), wording
        assert isinstance(head, SchemaHead)
        shape = {"preview": head_files.read_head_config(self.head).preview if self.head else True, "isolate": isolate}
        return joint_encoder(backbone, self.tokenizer, head.sizes.max_nodes, **shape), shape

    def _head(self, backbone: Backbone) -> tuple[SchemaHead | LabelTerm, list[Path]]:
        """With its file of weights."""
        if self.head is None:
            return _random_head(backbone), []
        if not (self.manifest and (pooling := self.manifest.pooling)):
            return head_files.load_head(self.head, backbone), [self.head / head_files.WEIGHTS_FILE]
        head_files.check_taps([pooling.tap], backbone, self.head)
        labels = sum(len(known.question.options) for known in self.manifest.questions.values())
        path = self.head / label_term.WEIGHTS_FILE
        return head_files.with_weights(LabelTerm(pooling, backbone.hidden_size, labels), path, backbone), [path]

    def load(self, backbones: Backbones) -> HeadPredictor | LabelPredictor:
        shared, manifest, tiny = backbones.get(self.snapshot), self.manifest, backbones.settings.tiny_config()
        backbone, adapter = shared.backbone, f"model_{shared.users}" if self.adapter else None
        head, small = self._head(backbone)
        if self.adapter and adapter:
            shared.adapters.attach(self.adapter, adapter)
            small.append(self.adapter / adapters.WEIGHTS_FILE)
        encoder, wording = self.encoder(backbone, head, isolate=backbones.settings.isolate_questions)
        sampled = shards(self.snapshot) if tiny is None else []
        published = f"A schema-v1 head on a {backbone.module.config.model_type} backbone."
        written = date.fromtimestamp((self.head or self.tokenizer).stat().st_mtime)  # A checkpoint states no date.
        info = Info(
            description=manifest.description if manifest else published,
            release_date=manifest.release_date if manifest else written,
            fingerprint=fingerprint(json.dumps([wording, head.taps, tiny], sort_keys=True), small, sampled),
            label_scheme=encoder.name,
            context_length=encoder.context_length,
            device=str(backbone.device),
            dtype=backbone.precision,
            architectures=[type(backbone.module).__name__, type(head).__name__],
            attention=backbone.config._attn_implementation,
            reads_images=encoder.reads_images,
            temperatures=manifest.temperature_by_type if manifest else {},
            warnings=() if tiny is None else ("This model has random weights, for tests. Its answers mean nothing.",),
            questions={key: one.question.model_dump() for key, one in manifest.questions.items()} if manifest else {},
            sizes={
                "head_params": sum(parameter.numel() for parameter in head.parameters()),
                "taps": list(head.taps),
                "layers": backbone.layers,
                "hidden_size": backbone.hidden_size,
            },
        )
        if isinstance(head, LabelTerm):
            return LabelPredictor(info, encoder, shared, head, adapter, manifest.questions if manifest else {})
        return HeadPredictor(info, encoder, shared, head, adapter)


def described(root: Path, manifest: folder.Manifest, settings: ModelSettings) -> HeadFiles:
    if settings.head:
        raise SetupError(f"{root} has its own head. --head is for a schema-v1 checkpoint.")
    snapshot = _located(settings.snapshot) or locate(manifest.backbone.name, manifest.backbone.revision)
    adapter = root / folder.ADAPTER_FOLDER if manifest.has_adapter else None
    return HeadFiles(manifest, snapshot, _located(settings.tokenizer) or snapshot, root / folder.HEAD_FOLDER, adapter)


def checkpoint(root: Path, settings: ModelSettings) -> HeadFiles | None:
    return parts(root, settings) if settings.head or (root / folder.HEAD_FOLDER).is_dir() else None


def parts(root: Path, settings: ModelSettings) -> HeadFiles:
    """A checkpoint, of which the flags may name any part."""
    head = _located(settings.head) or (root / folder.HEAD_FOLDER if settings.tiny is None else None)
    if head and (template := head_files.read_head_config(head).head.template) != schema_v1.NAME:
        raise SetupError(f"{head} was trained on the template {template}. Give its model folder as --model.")
    if not settings.adapter and settings.tiny is None and (unused := root / folder.ADAPTER_FOLDER).is_dir():
        _log.warning("%s is not applied. If this checkpoint needs it, pass it as --adapter.", unused)
    snapshot = _located(settings.snapshot) or root
    return HeadFiles(None, snapshot, _located(settings.tokenizer) or snapshot, head, _located(settings.adapter))


def _located(given: Location | None) -> Path | None:
    return None if given is None else locate(os.fspath(given))


def _random_head(backbone: Backbone) -> SchemaHead:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return SchemaHead(_RANDOM_HEAD, backbone.hidden_size, ["final"]).to(backbone.device)
