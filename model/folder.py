"""The model folder, which `train_head.py` writes and `--model` reads."""

from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from model.files import read_settings
from render.errors import SetupError
from render.known import Known
from render.request import QuestionType
from render.template import Template

FORMAT_VERSION = 1
MANIFEST_FILE = "model.json"
HEAD_FOLDER = "head"
ADAPTER_FOLDER = "adapter"
CARD_FILE = "README.md"
QUESTIONS_FILE = "questions.json"

BUNDLED = Path(__file__).parent / "bundled"
DEFAULT_MODEL = "base"

Temperatures = dict[QuestionType, Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]]


class BackboneSource(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # A repository on huggingface.co, or a local folder.
    revision: str | None = None


class _Versioned(BaseModel):
    format_version: int


class Manifest(_Versioned):
    model_config = ConfigDict(frozen=True)

    description: str
    release_date: date
    backbone: BackboneSource
    template: Template | None  # None for a model continued from a published checkpoint, which keeps its prompt.
    questions: dict[str, Known] = {}  # All that a fixed-label model answers.
    has_adapter: bool  # Stated, so that a lost adapter is an error rather than a worse model.
    temperature_by_type: Temperatures


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if (version := read_settings(path, _Versioned).format_version) != FORMAT_VERSION:
        raise SetupError(
            f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade schema-head."
        )
    return read_settings(path, Manifest)


def write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST_FILE).write_text(
        manifest.model_dump_json(indent=2, ensure_ascii=True, exclude_defaults=True) + "\n"
    )
