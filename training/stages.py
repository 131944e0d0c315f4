"""The two stages of training."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from peft import LoraConfig, inject_adapter_in_model
from rich.progress import Progress
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from model.backbones.base import Backbone
from model.head import SchemaHead
from model.head_files import check_taps
from model.runtime import has_fast_bfloat16
from training.examples import Example
from training.features import SHARD_EXAMPLES, Extractor, cached_features, equalise_channels
from training.fitting import fit, mean_loss, plan_batches
from training.recipe import LoraStage, Recipe, Stage


class Trainer:
    def __init__(self, recipe: Recipe, backbone: Backbone, rng: random.Random, work: Path, progress: Progress) -> None:
        check_taps(recipe.taps, backbone, "The recipe")
        bfloat16 = has_fast_bfloat16(backbone.device) if recipe.precision == "auto" else recipe.precision == "bfloat16"
        if bfloat16:
            for layer in backbone.module.modules():
                if isinstance(layer, nn.Linear):
                    layer.bfloat16()  # Once, where autocast would convert the frozen weights at every call.
        self.extract = Extractor(backbone, recipe.taps, bfloat16)
        torch.manual_seed(recipe.seed)
        self.head = SchemaHead(recipe.head, backbone.hidden_size, recipe.taps).to(backbone.device)
        self._rng, self._work, self._progress = rng, work, progress

    def fit_frozen(self, stage: Stage, examples: Sequence[Example]) -> None:
        features = cached_features(examples, self.extract, self._work, self._progress)
        equalise_channels(self.head, torch.cat(features[:SHARD_EXAMPLES]))

        def loss_of(batch: list[int]) -> Tensor:
            return mean_loss(self.head, torch.cat([features[i] for i in batch]), [examples[i] for i in batch])

        groups = [(list(self.head.parameters()), stage.head_rate)]
        batches = plan_batches(len(examples), stage, self._rng)
        fit("Head", groups, batches, loss_of, self._work / "head.safetensors", self._progress)

    def fit_lora(self, stage: LoraStage, examples: Sequence[Example]) -> LoraConfig:
        """Adds the adapter to the backbone, and returns its configuration."""
        module = self.extract.backbone.module
        top = {part for layer in self.extract.backbone.stack[-stage.top_layers :] for part in layer.modules()}
        targets = [
            name for name, part in module.named_modules() if part in top and isinstance(part, nn.Linear | Conv1D)
        ]
        config = LoraConfig(r=stage.rank, lora_alpha=stage.alpha, target_modules=targets)
        inject_adapter_in_model(config, module)
        adapter = [parameter for parameter in module.parameters() if parameter.requires_grad]
        for parameter in adapter:
            parameter.data = parameter.data.float()  # peft gave it the frozen weights' type, too coarse for updates.

        def loss_of(batch: list[int]) -> Tensor:
            chosen = [examples[i] for i in batch]
            return mean_loss(self.head, self.extract(chosen), chosen)

        groups = [(list(self.head.parameters()), stage.head_rate), (adapter, stage.rate)]
        batches = plan_batches(len(examples), stage, self._rng)
        fit("Head and LoRA", groups, batches, loss_of, self._work / "lora.safetensors", self._progress)
        return config
