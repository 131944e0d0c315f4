"""Reads the list of modules that sentence-transformers keeps beside a model's files."""

from pathlib import Path

from pydantic import BaseModel, RootModel

from schema_head.model.files import read_settings

MODULES_FILE = "modules.json"


class Module(BaseModel):
    path: str
    type: str

    @property
    def kind(self) -> str:
        return self.type.rpartition(".")[2]


def read_modules(snapshot: Path) -> list[Module]:
    path = snapshot / MODULES_FILE
    return read_settings(path, RootModel[list[Module]]).root if path.is_file() else []


def is_sentence_encoder(snapshot: Path) -> bool:
    """Whether the model pools its tokens into one vector."""
    return any(module.kind == "Pooling" for module in read_modules(snapshot))
