"""The wording and limits of a trained model's prompt. A model folder stores all of it as data."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator


class Template(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    layout: Literal["branched", "paired", "apart"]

    separator: str = " "  # Before the instructions, the heading and each option.
    options_heading: Annotated[str, Field(pattern=r"\S")] = ""
    bullet: Annotated[str, Field(pattern=r"\S")] = ""
    noul_names: tuple[str, str]  # What the model reads for `true` and for `false`.
    line_break: str = ""  # For a tokenizer without line feeds: closes a line that ends without punctuation.
    spellings: dict[Annotated[str, Field(min_length=1, max_length=1)], str] = {}

    window_tokens: PositiveInt  # A longer state is read in windows of at most this size.
    max_paired_tokens: PositiveInt | None = None  # In `paired`, a longer state is read once, as in `branched`.
    group_options: PositiveInt | None = None  # More options are shown in groups of at most this size.
    options_apart: bool = False  # Instead, each option of a choice is read alone, so that their order cannot matter.
    max_state_tokens: PositiveInt
    max_request_tokens: PositiveInt  # The state and one rotation of every question.

    @model_validator(mode="after")
    def _options_are_marked(self) -> Self:
        if self.layout != "apart" and not (self.options_heading and self.bullet):
            raise ValueError(f"the {self.layout} layout needs an options_heading and a bullet")
        return self
