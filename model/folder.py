"""The model folder, which train-head writes and `--model` reads."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from schema_head.model.files import read_settings
from schema_head.model.label_term import Pooling
from schema_head.protocol import QuestionType, SetupError, Tags, fold
from schema_head.render.known import Known
from schema_head.render.layouts import Branched, Fixed, Paired, Selective
from schema_head.render.template import Template

# 2 adds the template's `version` and `passage_tokens`. 3 adds its `similarity`, and `prompt`.
# 4 adds `pooling`, `tags`, a question's `scope_line`, and the template's `prefix` and `max_row_tokens`.
# 5 adds `text_column`, and the template's `chat`.
FORMAT_VERSION = 5
MANIFEST_FILE = "model.json"
HEAD_FOLDER = "head"
ADAPTER_FOLDER = "adapter"
CARD_FILE = "README.md"
QUESTIONS_FILE = "questions.json"

Temperatures = dict[QuestionType, Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]]


class BackboneSource(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # A repository on huggingface.co, or a local folder.
    revision: str | None = None


class StoredTemplate(Template):
    """A template and its layout in one flat table, as model.json and recipes spell them. Fingerprints hash it."""

    layout: Literal["branched", "paired", "apart"]
    window_tokens: PositiveInt
    max_paired_tokens: PositiveInt | None = None
    passage_tokens: PositiveInt | None = None
    group_options: PositiveInt | None = None
    options_apart: bool = False
    prefix: str = ""  # What a sentence encoder expects before each text.
    max_row_tokens: PositiveInt | None = None  # And the length that it was made for, with the prefix and its frame.
    # Whether a causal backbone reads each text inside its chat template. Hashes of older templates lack it.
    chat: bool = Field(default=True, exclude_if=bool)

    @model_validator(mode="after")
    def _options_are_marked(self) -> Self:
        if self.layout != "apart" and not (self.options_heading and self.bullet):
            raise ValueError(f"the {self.layout} layout needs an options_heading and a bullet")
        if self.passage_tokens and not (self.layout == "paired" and self.max_paired_tokens and self.version > 1):
            raise ValueError("passage_tokens needs the paired layout, max_paired_tokens and version 2")
        return self

    def read_layout(self) -> Fixed | Branched:
        if self.layout == "apart":
            return Fixed(self.window_tokens, self.prefix, self.max_row_tokens)
        shape = self.window_tokens, self.group_options, self.options_apart
        if self.passage_tokens:
            return Selective(*shape, self.max_paired_tokens, self.passage_tokens)
        return Paired(*shape, self.max_paired_tokens) if self.layout == "paired" else Branched(*shape)


class StoredPrompt(BaseModel):
    """How a language model is asked, in a folder that has no head."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Literal["chat-v1"]
    system: str | None = None  # In place of the chat template's own system message.


class _Versioned(BaseModel):
    format_version: int


class Manifest(_Versioned):
    model_config = ConfigDict(frozen=True)

    description: str
    release_date: date
    backbone: BackboneSource
    template: StoredTemplate | None  # None for a model continued from a published checkpoint, which keeps its prompt.
    prompt: StoredPrompt | None = None
    questions: dict[str, Known] = {}  # All that a fixed-label model answers.
    pooling: Pooling | None = None  # With it, the head is a label term.
    tags: Tags | None = None  # The nouls that share one column of a table.
    text_column: str | tuple[str, ...] | None = None  # The column or columns that its training tables were read from.
    has_adapter: bool  # Stated, so that a lost adapter is an error rather than a worse model.
    temperature_by_type: Temperatures

    @model_validator(mode="after")
    def _pooling_has_labels(self) -> Self:
        if self.pooling and not (self.questions and self.template and self.template.layout == "apart"):
            raise ValueError("pooling needs questions, and a template with the apart layout")
        return self


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not 1 <= (found := read_settings(path, _Versioned).format_version) <= FORMAT_VERSION:
        advice = f"this release reads up to {FORMAT_VERSION}. Upgrade schema-head."
        raise SetupError(f"{path} has format version {found}; {advice}")
    return read_settings(path, Manifest)


def trained_text_column(models: Iterable[str]) -> str | tuple[str, ...] | None:
    """The text column that the folders among these models were trained on. None if none of them names one."""
    folders = [name for name in models if Path(name, MANIFEST_FILE).is_file()]
    found = {name: column for name in folders if (column := read_manifest(Path(name)).text_column)}
    if len({frozenset(map(fold, [one] if isinstance(one, str) else one)) for one in found.values()}) > 1:
        each = ", ".join(f"{name} on {column!r}" for name, column in found.items())
        raise SetupError(f"The models were trained on different columns: {each}. Choose with --text-column.")
    return next(iter(found.values()), None)


def write_manifest(manifest: Manifest, folder: Path) -> None:
    text = manifest.model_dump_json(indent=2, ensure_ascii=True, exclude_defaults=True)
    (folder / MANIFEST_FILE).write_text(text + "\n")
