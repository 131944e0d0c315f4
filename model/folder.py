"""The model folder, which train-head writes and `--model` reads."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from schema_head.model.files import read_settings
from schema_head.model.pooling import Pooling
from schema_head.protocol import QuestionType, SetupError, Tags
from schema_head.render.known import Known
from schema_head.render.template import StoredTemplate

# 2 adds the template's `version` and `passage_tokens`. 3 adds its `similarity`, and `prompt`.
# 4 adds `pooling`, `tags`, a question's `scope_line`, and the template's `prefix` and `max_row_tokens`.
# 5 adds `text_column`, and the template's `chat` and `shared_layers`.
# 6 adds its `shared_from_tokens`, and the prompt `shortlist-v1`.
FORMAT_VERSION = 6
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


class StoredPrompt(BaseModel):
    """How a language model is asked, in a folder that has no head."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Literal["chat-v1"]
    system: str | None = None  # In place of the chat template's own system message.


class ShortlistPrompt(BaseModel):
    """How an NLI model is asked beside a sentence encoder, in a folder that has no head."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Literal["shortlist-v1"]
    encoder: BackboneSource  # Its vector is the mean of its tokens'.
    # For each type of question, what a cosine of 1 with the state adds to an option's logit.
    likeness: Annotated[dict[QuestionType, FiniteFloat], Field(min_length=len(get_args(QuestionType)))]
    even_odds: FiniteFloat  # The logit at which a noul without descriptions is as likely true as false.


class _Versioned(BaseModel):
    format_version: int


class Manifest(_Versioned):
    model_config = ConfigDict(frozen=True)

    description: str
    release_date: date
    backbone: BackboneSource
    template: StoredTemplate | None  # None for a model continued from a published checkpoint, which keeps its prompt.
    prompt: Annotated[StoredPrompt | ShortlistPrompt, Field(discriminator="name")] | None = None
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

    def wording(self) -> dict[str, Any]:
        """The parts that a fingerprint hashes: what decides the prompts, and what the linear term's rows mean."""
        wording = self.template.model_dump(exclude_defaults=True) if self.template else {}
        if self.questions:  # As a list, because their order decides the rows.
            wording["questions"] = [known.question.model_dump_json() for known in self.questions.values()]
        if self.pooling:
            wording |= self.pooling.model_dump() | {"scope": [known.scope_line for known in self.questions.values()]}
        return wording


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not 1 <= (found := read_settings(path, _Versioned).format_version) <= FORMAT_VERSION:
        advice = f"this release reads up to {FORMAT_VERSION}. Upgrade schema-head."
        raise SetupError(f"{path} has format version {found}; {advice}")
    return read_settings(path, Manifest)


def write_manifest(manifest: Manifest, folder: Path) -> None:
    text = manifest.model_dump_json(indent=2, ensure_ascii=True, exclude_defaults=True)
    (folder / MANIFEST_FILE).write_text(text + "\n")
