"""The flags that say which models to load, and how. `model/spec.py` decides what they mean."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Location = str | os.PathLike[str]
BUNDLED_PREFIX = "bundled:"  # How a user says what `Bundled` does.
KEY_VARIABLE = "SCHEMA_HEAD_API_KEY"
# These are apart, so that a server's own key is never sent elsewhere.
ENGINE_KEY_VARIABLE, ESCALATION_KEY_VARIABLE = "SCHEMA_HEAD_ENGINE_KEY", "SCHEMA_HEAD_ESCALATE_KEY"


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


class Bundled(str):
    """The name of a bundled model, which no folder of that name can be taken for. Give a default as one."""


@dataclass(frozen=True)
class Calling:
    """How a model on another server is called."""

    key: str | None = field(default=None, repr=False)  # For a --model, None means $SCHEMA_HEAD_ENGINE_KEY.
    lends_key: bool = False  # Without a key, $SCHEMA_HEAD_API_KEY is sent, if the server says that it is Schema Head.
    concurrency: int = 4
    retries: int = 8
    timeout: float = 130.0  # Of each try. It is above our server's own, whose 504 says more.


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
    calling: Calling = Calling()

    @property
    def names_model(self) -> bool:
        return bool(self.model or self.snapshot or self.head or self.tiny is not None)
