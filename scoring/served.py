"""A loaded model, under the name that requests use for it."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from model.folder import Temperatures
from model.network import Network
from render.blocks import Encoder


@dataclass(frozen=True, eq=False)
class ServedModel:
    name: str
    path: str
    root: Path | None  # Its model folder, if it has one.
    description: str
    release_date: date
    encoder: Encoder
    network: Network
    temperatures: Temperatures
    fingerprint: str
    warnings: tuple[str, ...]  # They go with every response.
    trial_questions: dict[str, Any]  # Some that it can answer.

    def info(self) -> dict[str, Any]:
        backbone, head = self.network.backbone, self.network.head
        return {
            "model": self.name,
            "head_params": sum(parameter.numel() for parameter in head.parameters()),
            "taps": list(head.taps),
            "layers": backbone.layers,
            "hidden_size": backbone.hidden_size,
            "context_length": self.encoder.context_length,
            "device": str(backbone.device),
            "dtype": str(backbone.module.dtype).removeprefix("torch."),
            "fingerprint": self.fingerprint,
        }
