"""What a course of training is given, and what it returns. `head_course` and `label_course` are the two."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from rich.progress import Progress

from schema_head.data.records import Record
from schema_head.evaluation.terminal import printable
from schema_head.model.folder import Manifest
from schema_head.training.data import Data
from schema_head.training.review import ReviewList
from schema_head.training.validation import Results


@dataclass(frozen=True)
class Run:
    data: Data
    pool: list[Record]  # To train on.
    out: list[Record]  # Held out.
    rng: random.Random
    device: torch.device
    work: Path
    progress: Progress
    results: Results
    taught: bool
    started: float  # The teacher's time is not counted.

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def say(self, text: str) -> None:
        self.progress.console.print(printable(text))


@dataclass(frozen=True)
class Trained:
    save: Callable[[Path], Manifest]
    records: Sequence[Record]
    held: Sequence[Record]
    notes: Sequence[str] = ()  # For the card and the terminal.
    lists: Sequence[ReviewList] = ()
    earlier_states: frozenset[str] = frozenset()  # The hashes of what the starting model was trained on.
