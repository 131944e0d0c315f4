"""The wording and limits of a trained model's prompt, and its layout."""

from operator import not_
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator


class Template(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    version: Literal[1, 2] = 1  # Of the way in which JSON becomes sentences. Only model/legacy reads 1.
    separator: str = " "  # Before the instructions, the heading and each option.
    options_heading: Annotated[str, Field(pattern=r"\S")] = ""
    bullet: Annotated[str, Field(pattern=r"\S")] = ""
    noul_names: tuple[str, str]  # What the model reads for `true` and for `false`.
    line_break: str = ""  # For a tokenizer without line feeds: closes a line that ends without punctuation.
    spellings: dict[Annotated[str, Field(min_length=1, max_length=1)], str] = {}
    # In a choice of many options, an option's logit gains this much times its words' likeness to the state's.
    similarity: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0

    max_state_tokens: PositiveInt
    max_request_tokens: PositiveInt  # The state and one rotation of every question.


class StoredTemplate(Template):
    """A template and its layout in one flat table, as model.json and recipes spell them. Fingerprints hash it."""

    layout: Literal["branched", "paired", "apart"]  # Only model/legacy reads the first.
    window_tokens: PositiveInt  # In the apart layout, a longer state is read in windows of at most this size.
    max_paired_tokens: PositiveInt | None = None  # A longer state is read in passages,
    passage_tokens: PositiveInt | None = None  # so many tokens of them at a time.
    group_options: PositiveInt | None = None  # More options are listed in groups of at most this size.
    options_apart: bool = False  # Each option of a choice is a child of its question, so their order cannot matter.
    prefix: str = ""  # What a sentence encoder expects before each text.
    max_row_tokens: PositiveInt | None = None  # And the length that it was made for, with the prefix and its frame.
    # Whether a causal backbone reads each text inside its chat template. Hashes of older templates lack it.
    chat: bool = Field(default=True, exclude_if=bool)
    # In so many of the lowest layers the state does not see the question. Hashes of older templates lack it too.
    shared_layers: NonNegativeInt = Field(default=0, exclude_if=not_)
    # A shorter state sees the question in every layer, since it would save little time for what it loses.
    shared_from_tokens: NonNegativeInt = Field(default=0, exclude_if=not_)

    @model_validator(mode="after")
    def _options_are_marked(self) -> Self:
        if self.layout != "apart" and not (self.options_heading and self.bullet):
            raise ValueError(f"the {self.layout} layout needs an options_heading and a bullet")
        if self.passage_tokens and not (self.layout == "paired" and self.max_paired_tokens and self.version > 1):
            raise ValueError("passage_tokens needs the paired layout, max_paired_tokens and version 2")
        if self.shared_layers and self.layout != "paired":
            raise ValueError("shared_layers needs the paired layout")
        return self
