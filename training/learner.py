"""The model in training: made new on a backbone or loaded from an earlier one, and saved as a model folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path

import torch
from peft import LoraConfig
from torch import nn

from schema_head.model import folder, head_files
from schema_head.model.adapters import Adapters, save_adapter
from schema_head.model.backbones.base import Backbone
from schema_head.model.backbones.loading import load_backbone, outline, read_config
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.model.encoders import joint_encoder, paired_encoder
from schema_head.model.head import SchemaHead
from schema_head.model.hub import fetch_weights, locate, pin
from schema_head.model.int8 import has_int8
from schema_head.model.kinds import kind_of
from schema_head.model.legacy.branched import todays_template
from schema_head.model.memory import shortfall
from schema_head.model.pooling import Tap
from schema_head.model.runtime import has_fast_bfloat16, quietly
from schema_head.model.settings import ModelSettings
from schema_head.model.spec import choose
from schema_head.model.trained_states import read_trained_states
from schema_head.protocol import SetupError
from schema_head.render.blocks import Encoder
from schema_head.training.features import Extractor
from schema_head.training.integers import multiply_in_int8
from schema_head.training.lora import fuse_updates, new_adapter
from schema_head.training.recipe import Continued, FixedLabels, NewHead, Recipe

INT8_WIDTH = 768  # That of `base`. Narrower layers have not been measured.


@dataclass
class Learner:
    backbone: Backbone
    head: SchemaHead
    encoder: Encoder
    manifest: folder.Manifest  # With the temperatures that it started with.
    adapter: tuple[nn.Module, LoraConfig] | None = None
    preview: bool = False
    trained_states: frozenset[str] = frozenset()
    extract: Extractor = field(init=False)

    def save(self, path: Path) -> folder.Manifest:
        """Writes the weights, and returns the manifest that goes with them."""
        head_files.save_head(self.head, self.encoder.name, path / folder.HEAD_FOLDER, preview=self.preview)
        return with_adapter(self.manifest, self.adapter, path)


def with_adapter(
    manifest: folder.Manifest, adapter: tuple[nn.Module, LoraConfig] | None, path: Path
) -> folder.Manifest:
    """Writes the adapter into the model folder, if there is one, and says so in the manifest."""
    if adapter:
        save_adapter(*adapter, path / folder.ADAPTER_FOLDER)
    return manifest.model_copy(update={"has_adapter": adapter is not None})


@quietly()
def make_learner(recipe: NewHead | Continued, device: torch.device) -> Learner:
    load = partial(load_for_training, recipe=recipe, device=device)
    learner = _continued(recipe, load) if isinstance(recipe, Continued) else _new(recipe, load)
    if recipe.lora and not learner.adapter:
        torch.manual_seed(recipe.seed)
        learner.adapter = new_adapter(learner.backbone, recipe.lora)
    learner.head.requires_grad_(True)
    learner.extract = make_trainable(learner.backbone, learner.head.taps, recipe)
    return learner


def _in_bfloat16(recipe: Recipe, device: torch.device) -> bool:
    # A CPU compiles a bfloat16 kernel for each new shape, which takes longer than a small encoder's products.
    pays = has_fast_bfloat16(device) and not (device.type == "cpu" and isinstance(recipe, FixedLabels))
    return pays if recipe.precision == "auto" else recipe.precision == "bfloat16"


def _in_int8(backbone: Backbone, recipe: Recipe) -> bool:
    """`auto` takes it for a continued model on a large enough T5, where it is the quickest that the CPU has."""
    if recipe.precision != "auto":
        return recipe.precision == "int8"
    large = isinstance(recipe, Continued) and isinstance(backbone, T5Backbone) and backbone.hidden_size >= INT8_WIDTH
    return large and has_int8(backbone.device) and not has_fast_bfloat16(backbone.device)


def load_for_training(snapshot: Path, recipe: Recipe, device: torch.device) -> Backbone:
    if recipe.precision == "int8" and not has_int8(device):
        raise SetupError('precision = "int8" needs an x86 processor with AVX2. Use another precision.')
    # An accelerator may have no room for a float32 copy.
    dtype = torch.bfloat16 if _in_bfloat16(recipe, device) and device.type != "cpu" else torch.float32
    if figures := shortfall(outline(snapshot, read_config(snapshot)).num_parameters(), dtype, device):
        raise SetupError(f"{figures} Train a smaller model.")
    return load_backbone(snapshot, device, dtype)


def make_trainable(backbone: Backbone, taps: Sequence[Tap], recipe: Recipe) -> Extractor:
    """Readies a backbone that has its adapter."""
    bfloat16 = _in_bfloat16(recipe, backbone.device)
    for name, layer in backbone.module.named_modules():
        if bfloat16 and isinstance(layer, nn.Linear) and "lora_" not in name:
            layer.bfloat16()  # Once, where autocast would convert the frozen weights at every call.
    for name, parameter in backbone.module.named_parameters():
        if "lora_" in name:
            parameter.data = parameter.data.float()  # peft gave it the frozen weights' type, too coarse for updates.
            parameter.requires_grad_(True)
    if _in_int8(backbone, recipe):
        multiply_in_int8(backbone.stack)
    fuse_updates(backbone.module)
    extract = Extractor(backbone, taps, bfloat16)
    return extract if backbone.device.type == "cpu" else extract.checkpointed()


def new_manifest(recipe: Recipe, **parts: object) -> folder.Manifest:
    fixed = {"format_version": folder.FORMAT_VERSION, "description": recipe.description, "release_date": date.today()}
    return folder.Manifest.model_validate(fixed | {"has_adapter": False, "temperature_by_type": {}} | parts)


def _new(recipe: NewHead, load: Callable[[Path], Backbone]) -> Learner:
    name = recipe.backbone.name
    backbone = load(snapshot := locate(name, recipe.backbone.revision))
    head_files.check_taps(recipe.taps, backbone, "The recipe")
    encoder = paired_encoder(recipe.template, backbone, snapshot)
    torch.manual_seed(recipe.seed)
    head = SchemaHead(recipe.head, backbone.hidden_size, recipe.taps).to(backbone.device)
    return Learner(
        backbone, head, encoder, new_manifest(recipe, backbone=pin(name, snapshot), template=recipe.template)
    )


def _continued(recipe: Continued, load: Callable[[Path], Backbone]) -> Learner:
    (spec,) = choose(ModelSettings(model=[recipe.start], adapter=recipe.adapter)).models
    kind_of(spec)  # It refuses what could not be served.
    old = spec.manifest
    if spec.head is None:
        raise SetupError(f"{recipe.start} has no schema head to continue. To train a model on it, use --backbone.")
    if old and old.questions:
        raise SetupError(f"{recipe.start} is a fixed-label model. Train anew on its rows and yours, without --from.")
    template = todays_template(old.template, recipe.start) if old and old.template else None
    if recipe.template:
        if not template:
            raise SetupError(f"[template] needs the paired layout, and {recipe.start} has the published one.")
        template = template.model_copy(update=recipe.template.model_dump(exclude_none=True))
    spec.fetch()
    fetch_weights(spec.backbone.name, spec.snapshot)
    backbone = load(spec.snapshot)
    head, preview = head_files.load_head(spec.head, backbone), head_files.read_head_config(spec.head).preview
    encoder: Encoder
    if template:
        encoder = paired_encoder(template, backbone, spec.snapshot)
    else:
        encoder = joint_encoder(backbone, spec.snapshot, head.sizes.max_nodes, preview=preview, isolate=False)
    source, temperatures = (old.backbone, old.temperature_by_type) if old else (pin(recipe.start, spec.snapshot), {})
    manifest = new_manifest(recipe, backbone=source, template=template, temperature_by_type=temperatures)
    adapter = Adapters(backbone.module).attach(spec.adapter, "default") if spec.adapter else None
    return Learner(backbone, head, encoder, manifest, adapter, preview, read_trained_states(spec.root))
