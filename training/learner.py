"""The model in training: made new on a backbone or loaded from an earlier one, and saved as a model folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import torch
from peft import LoraConfig
from torch import nn

from model import folder, head_files
from model.adapters import attach_adapter, save_adapter, select_adapter
from model.backbones.base import Backbone
from model.backbones.loading import load_backbone
from model.encoders import trained_encoder
from model.head import SchemaHead
from model.hub import locate, pin
from model.runtime import has_fast_bfloat16
from model.trained_states import read_trained_states, write_trained_states
from render.blocks import Encoder
from render.errors import SetupError
from render.known import Known
from scoring.loading import source_encoder
from scoring.settings import Settings
from scoring.sources import find_sources
from training.features import Extractor
from training.lora import fuse_updates, new_adapter
from training.recipe import Continued, FixedLabels, NewHead, Recipe


@dataclass
class Learner:
    backbone: Backbone
    head: SchemaHead
    encoder: Encoder
    manifest: folder.Manifest  # With the temperatures that it started with.
    bfloat16: bool
    adapter: tuple[nn.Module, LoraConfig] | None = None
    preview: bool = False
    trained_states: frozenset[str] = field(default_factory=frozenset)

    @property
    def extract(self) -> Extractor:
        return Extractor(self.backbone, self.head.taps, self.bfloat16)

    @property
    def adapter_parameters(self) -> list[nn.Parameter]:
        return [parameter for name, parameter in self.backbone.module.named_parameters() if "lora_" in name]

    def save(self, path: Path, temperatures: folder.Temperatures, states: Iterable[str]) -> folder.Manifest:
        changes = {
            "has_adapter": self.adapter is not None,
            "temperature_by_type": self.manifest.temperature_by_type | temperatures,
        }
        manifest = self.manifest.model_copy(update=changes)
        folder.write_manifest(manifest, path)
        head_files.save_head(self.head, self.encoder.name, path / folder.HEAD_FOLDER, preview=self.preview)
        if self.adapter:
            save_adapter(*self.adapter, path / folder.ADAPTER_FOLDER)
        write_trained_states(self.trained_states.union(states), path)
        return manifest


def make_learner(recipe: Recipe, questions: Mapping[str, Known], device: torch.device) -> Learner:
    # A CPU compiles a bfloat16 kernel for each new shape, which takes longer than a small encoder's products.
    pays = has_fast_bfloat16(device) and not (device.type == "cpu" and isinstance(recipe, FixedLabels))
    bfloat16 = pays if recipe.precision == "auto" else recipe.precision == "bfloat16"
    # An accelerator may have no room for a float32 copy.
    dtype = torch.bfloat16 if bfloat16 and device.type != "cpu" else torch.float32
    if isinstance(recipe, Continued):
        learner = _continued(recipe, device, dtype, bfloat16)
    else:
        learner = _new(recipe, questions if isinstance(recipe, FixedLabels) else {}, device, dtype, bfloat16)
    if recipe.lora and not learner.adapter:
        torch.manual_seed(recipe.seed)
        learner.adapter = new_adapter(learner.backbone, recipe.lora)
    for name, layer in learner.backbone.module.named_modules():
        if bfloat16 and isinstance(layer, nn.Linear) and "lora_" not in name:
            layer.bfloat16()  # Once, where autocast would convert the frozen weights at every call.
    for parameter in learner.adapter_parameters:
        parameter.data = parameter.data.float()  # peft gave it the frozen weights' type, too coarse for updates.
        parameter.requires_grad_(True)
    fuse_updates(learner.backbone.module)
    learner.head.requires_grad_(True)
    if device.type != "cpu":
        learner.backbone.checkpoint_layers()
    return learner


def _manifest(recipe: Recipe, **parts: object) -> folder.Manifest:
    fixed = {"format_version": folder.FORMAT_VERSION, "description": recipe.description, "release_date": date.today()}
    return folder.Manifest.model_validate(fixed | {"has_adapter": False, "temperature_by_type": {}} | parts)


def _new(
    recipe: NewHead | FixedLabels, known: Mapping[str, Known], device: torch.device, dtype: torch.dtype, bfloat16: bool
) -> Learner:
    snapshot = locate(recipe.backbone.name, recipe.backbone.revision)
    backbone = load_backbone(snapshot, device, dtype)
    head_files.check_taps(recipe.taps, backbone, "The recipe")
    encoder = trained_encoder(recipe.template, backbone, snapshot, known)
    torch.manual_seed(recipe.seed)
    labels = sum(len(entry.question.options) for entry in known.values())
    head = head_files.new_head(recipe.head, backbone, recipe.taps, labels).to(device)
    manifest = _manifest(
        recipe, backbone=pin(recipe.backbone.name, snapshot), template=recipe.template, questions=known
    )
    return Learner(backbone, head, encoder, manifest, bfloat16)


def _continued(recipe: Continued, device: torch.device, dtype: torch.dtype, bfloat16: bool) -> Learner:
    (source,) = find_sources(Settings(model=[recipe.start], adapter=recipe.adapter))
    assert source.head  # Only a random backbone has none.
    if source.manifest and source.manifest.questions:
        raise SetupError(
            f"{recipe.start} is a fixed-label model. Train a new one on its rows and yours, without --from."
        )
    backbone = load_backbone(source.snapshot, device, dtype)
    head = head_files.load_head(source.head, backbone)
    encoder, _ = source_encoder(source, backbone, head, isolate=False)
    if old := source.manifest:
        manifest = _manifest(
            recipe, backbone=old.backbone, template=old.template, temperature_by_type=old.temperature_by_type
        )
    else:
        manifest = _manifest(recipe, backbone=pin(recipe.start, source.snapshot), template=None)
    adapter = None
    if source.adapter:
        adapter = attach_adapter(backbone, source.adapter, "default")
        select_adapter(backbone, "default")
    preview = head_files.read_head_config(source.head).preview
    return Learner(backbone, head, encoder, manifest, bfloat16, adapter, preview, read_trained_states(source.root))
