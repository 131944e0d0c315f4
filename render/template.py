"""The wording and limits of a trained model's prompt. Its layout is a value beside it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class Template(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    version: Literal[1, 2] = 1  # Of the way in which JSON becomes sentences.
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
