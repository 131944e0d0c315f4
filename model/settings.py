"""Which models to load, and how. Each setting means what the flag of its name does."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from schema_head.protocol import parse_json, reading

Location = str | os.PathLike[str]
BUNDLED_PREFIX = "bundled:"  # How a user says what `Bundled` does.


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


class Bundled(str):
    """The name of a bundled model, which no folder of that name can be taken for. Give a default as one."""


@dataclass(frozen=True)
class Stored:
    """What a run or a temperature file says of the model that it was made with."""

    name: str | None = None
    dtype: str | None = None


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
    stored: Mapping[str, Stored] = field(default_factory=dict)  # Not a flag. By fingerprint.

    @property
    def names_model(self) -> bool:
        return bool(self.model or self.snapshot or self.head or self.tiny is not None)

    def tiny_config(self) -> dict[str, Any] | None:
        if self.tiny is None or isinstance(self.tiny, Mapping):
            return None if self.tiny is None else dict(self.tiny)
        text = os.fspath(self.tiny)
        with reading("--tiny"):
            return dict(parse_json(text if text.lstrip().startswith("{") else Path(text).read_bytes()))
