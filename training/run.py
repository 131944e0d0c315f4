"""One training run: the head on cached frozen features, then the head and a LoRA adapter together."""

import hashlib
import random
import shutil
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import torch
from peft import LoraConfig, inject_adapter_in_model
from rich.progress import Progress
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evaluation.calibration import fit_temperatures
from evaluation.inputs import read_records
from evaluation.records import Record
from model import folder
from model.adapters import save_adapter
from model.backbones.base import Backbone
from model.backbones.loading import load_backbone
from model.encoders import trained_encoder
from model.head import SchemaHead
from model.head_files import check_taps, save_head
from model.hub import locate, pin
from model.runtime import has_fast_bfloat16, pick_device
from render.errors import SetupError
from training.card import model_card
from training.examples import Example, make_example, split
from training.features import SHARD_EXAMPLES, Extractor, cached_features, equalise_channels
from training.fitting import fit, mean_loss, plan_batches
from training.recipe import LoraStage, Recipe
from training.validation import observe, summarise
from training.workspace import workspace


def train(recipe: Recipe, data: Sequence[Path], output: Path, device_name: str, progress: Progress) -> None:
    device, output = pick_device(device_name), output.resolve()
    records = list(read_records(data))
    if unlabelled := next((record for record in records if not record.gold), None):
        raise SetupError(f"{unlabelled.place}: no question has a label.")
    rng = random.Random(recipe.seed)
    pool, held = split(records, recipe.holdout, rng)
    first = pool[: recipe.frozen.records]
    # The second stage begins with the records that the first has not used.
    second = (pool[len(first) :] + first)[: recipe.lora.records if recipe.lora else 0]

    with workspace(output, _identity(recipe, records)) as work:
        snapshot = locate(recipe.backbone.name, recipe.backbone.revision)
        backbone = load_backbone(snapshot, device, torch.float32)
        encoder = trained_encoder(recipe.template, backbone, snapshot)
        frozen_examples, lora_examples, held_examples = (
            [make_example(record, encoder, rng) for record in part] for part in (first, second, held)
        )
        extract = _extractor(recipe, backbone)
        torch.manual_seed(recipe.seed)
        head = SchemaHead(recipe.head, backbone.hidden_size, recipe.taps).to(device)
        staged = work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()

        results = {}
        for stage in ["frozen", "lora"] if recipe.lora else ["frozen"]:
            if recipe.lora and stage == "lora":
                config = _fit_lora(recipe.lora, head, extract, lora_examples, rng, work, progress)
                save_adapter(backbone.module, config, staged / folder.ADAPTER_FOLDER)
            else:
                _fit_frozen(recipe, head, extract, frozen_examples, rng, work, progress)
            observations = observe(head, extract, held_examples, progress)
            label = f"after the {stage} stage"
            results[label] = summarise(observations)
            progress.console.print(f"Held-out accuracy {label}: {results[label]}")

        manifest = folder.Manifest(
            format_version=folder.FORMAT_VERSION,
            description=recipe.description,
            release_date=date.today(),
            backbone=pin(recipe.backbone.name, snapshot),
            template=recipe.template,
            has_adapter=recipe.lora is not None,
            temperature_by_type=fit_temperatures(observations),
        )
        save_head(head, recipe.template.name, staged / folder.HEAD_FOLDER)
        folder.write_manifest(manifest, staged)
        card = model_card(output.name, manifest, pool[: len(first) + len(second)], held, results)
        (staged / folder.CARD_FILE).write_text(card, encoding="utf-8")
        staged.replace(output)


def _identity(recipe: Recipe, records: Sequence[Record]) -> str:
    digest = hashlib.sha256(recipe.model_dump_json().encode())
    for record in records:
        digest.update(ascii((record.source, record.request, record.gold)).encode())
    return digest.hexdigest()[:16]


def _extractor(recipe: Recipe, backbone: Backbone) -> Extractor:
    check_taps(recipe.taps, backbone, "The recipe")
    bfloat16 = has_fast_bfloat16(backbone.device) if recipe.precision == "auto" else recipe.precision == "bfloat16"
    if bfloat16:
        for layer in backbone.module.modules():
            if isinstance(layer, nn.Linear):
                layer.bfloat16()  # Once, where autocast would convert the frozen weights at every call.
    return Extractor(backbone, recipe.taps, bfloat16)


def _fit_frozen(
    recipe: Recipe,
    head: SchemaHead,
    extract: Extractor,
    examples: Sequence[Example],
    rng: random.Random,
    work: Path,
    progress: Progress,
) -> None:
    features = cached_features(examples, extract, work, progress)
    equalise_channels(head, torch.cat(features[:SHARD_EXAMPLES]))

    def loss_of(batch: list[int]) -> Tensor:
        return mean_loss(head, torch.cat([features[i] for i in batch]), [examples[i] for i in batch])

    groups = [(list(head.parameters()), recipe.frozen.head_rate)]
    fit("Head", groups, plan_batches(len(examples), recipe.frozen, rng), loss_of, work / "head.safetensors", progress)


def _fit_lora(
    stage: LoraStage,
    head: SchemaHead,
    extract: Extractor,
    examples: Sequence[Example],
    rng: random.Random,
    work: Path,
    progress: Progress,
) -> LoraConfig:
    module = extract.backbone.module
    top = {part for layer in extract.backbone.stack[-stage.top_layers :] for part in layer.modules()}
    targets = [name for name, part in module.named_modules() if part in top and isinstance(part, nn.Linear | Conv1D)]
    config = LoraConfig(r=stage.rank, lora_alpha=stage.alpha, target_modules=targets)
    inject_adapter_in_model(config, module)
    adapter = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for parameter in adapter:
        parameter.data = parameter.data.float()  # peft gives them the frozen weights' type, too coarse for updates.

    def loss_of(batch: list[int]) -> Tensor:
        chosen = [examples[i] for i in batch]
        return mean_loss(head, extract(chosen), chosen)

    groups = [(list(head.parameters()), stage.head_rate), (adapter, stage.rate)]
    fit("Head and LoRA", groups, plan_batches(len(examples), stage, rng), loss_of, work / "lora.safetensors", progress)
    return config
