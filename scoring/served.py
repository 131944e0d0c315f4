"""A loaded model, under the name that requests use for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from schema_head.model.predictor import Info, Predictor
from schema_head.model.trained_states import was_trained_on
from schema_head.protocol import Text


@dataclass(frozen=True, eq=False)
class ServedModel:
    name: str
    path: str
    root: Path
    predictor: Predictor
    info: Info  # The predictor's, with any temperature file applied.
    revision: str | None = None  # The commit of a model from huggingface.co.
    trained: frozenset[str] = frozenset()  # The hashes of the states that it was trained on.

    def was_trained_on(self, state: Text) -> bool:
        return was_trained_on(state, self.trained)

    def facts(self) -> dict[str, Any]:
        shown = {name: getattr(self.info, name) for name in ("context_length", "device", "dtype", "fingerprint")}
        return {"model": self.name, **self.info.sizes, **shown}
