"""One training run: the head on cached frozen features, then the head and a LoRA adapter together."""

import hashlib
import random
import shutil
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import torch
from rich.progress import Progress

from evaluation.calibration import Observation, fit_temperatures
from evaluation.inputs import read_records
from evaluation.records import Record
from model import folder
from model.adapters import save_adapter
from model.backbones.loading import load_backbone
from model.encoders import trained_encoder
from model.head_files import save_head
from model.hub import locate, pin
from model.runtime import pick_device
from render.errors import SetupError
from training.card import model_card
from training.examples import make_example, split
from training.recipe import Recipe
from training.stages import Trainer
from training.validation import observe, summarise
from training.workspace import workspace


def train(recipe: Recipe, data: Sequence[Path], output: Path, device_name: str, progress: Progress) -> None:
    device, output = pick_device(device_name), output.resolve()
    records = list(read_records(data))
    if unlabelled := next((record for record in records if not record.gold and not record.soft), None):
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
        trainer = Trainer(recipe, backbone, rng, work, progress)
        staged = work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        results = {}

        def validate(when: str) -> list[Observation]:
            observations = observe(trainer.head, trainer.extract, held_examples, progress)
            results[when] = summarise(observations)
            progress.console.print(f"Held-out accuracy {when}: {results[when]}")
            return observations

        trainer.fit_frozen(recipe.frozen, frozen_examples)
        observations = validate("after the frozen stage")
        if recipe.lora:
            config = trainer.fit_lora(recipe.lora, lora_examples)
            save_adapter(backbone.module, config, staged / folder.ADAPTER_FOLDER)
            observations = validate("after the lora stage")

        manifest = folder.Manifest(
            format_version=folder.FORMAT_VERSION,
            description=recipe.description,
            release_date=date.today(),
            backbone=pin(recipe.backbone.name, snapshot),
            template=recipe.template,
            has_adapter=recipe.lora is not None,
            temperature_by_type=fit_temperatures(observations),
        )
        save_head(trainer.head, recipe.template.name, staged / folder.HEAD_FOLDER)
        folder.write_manifest(manifest, staged)
        card = model_card(output.name, manifest, pool[: len(first) + len(second)], held, results)
        (staged / folder.CARD_FILE).write_text(card, encoding="utf-8")
        staged.replace(output)


def _identity(recipe: Recipe, records: Sequence[Record]) -> str:
    digest = hashlib.sha256(recipe.model_dump_json().encode())
    for record in records:
        digest.update(ascii((record.source, record.request, record.gold, record.soft)).encode())
    return digest.hexdigest()[:16]
