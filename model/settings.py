"""The flags that say which models to load, and how. `model/spec.py` decides what they mean."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Location = str | os.PathLike[str]
BUNDLED_PREFIX = "bundled:"  # How a user says what `Bundled` does.


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


class Bundled(str):
    """The name of a bundled model, which no folder of that name can be taken for. Give a default as one."""


@dataclass(frozen=True)
class ModelSettings:
    model: Sequence[Location] = ()
    served_model_name: Sequence[str] = ()
    snapshot: Location | None = None
    head: Location | None = None
    adapter: Location | None = None
    tokenizer: Location | None = None
    tiny: Location | Mapping[str, Any] | None = None
    temperature_file: Location | None = None
    device: str = "auto"
    dtype: str = "auto"
    merge: bool = True
    memory_cap_bytes: float = 0
    isolate_questions: bool = False
    escalate_to: str | None = None

    @property
    def names_model(self) -> bool:
        return bool(self.model or self.snapshot or self.head or self.tiny is not None)
