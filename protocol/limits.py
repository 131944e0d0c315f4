"""How large a request may be before any model reads it. A model's encoder checks its own limits, in tokens."""

import math
import sys
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo, WithJsonSchema

from schema_head.protocol.errors import QUICK_WAY, RequestError, too_large

MAX_BATCH = 256  # Requests, on /v1/batch.
MAX_QUESTIONS = 256
MAX_OPTIONS = 255
MAX_LEVELS = 10
MAX_PERMUTATIONS = 16
MAX_QUESTION_TOKENS = 8192  # Of what a model reads of one question at once. Its time grows with their square.
MAX_IMAGES = 32
MAX_NESTING = 64  # Far below Python's recursion limit, which the templates and the JSON writer depend on.
MAX_VALUES = 300_000  # Each takes a token at least, so no model could read more. Counting them is the quick refusal.
MAX_DIGITS = 2**22  # No model could read more, and long numbers are slow to parse.

_NOT_MARKS = bytes(set(range(256)) - set(b'",[{0123456789'))
# By limit: what it counts, and its error's code, field and type.
_REFUSALS = {
    "questions": ("questions", "bad_question_count", "questions", "too_many_questions"),
    "nodes": ("questions and options together", "bad_option_count", "questions", "too_many_options"),
    "images": ("images", "bad_image", "images", None),
    "characters": ("characters of text", "too_long", "state", "state_too_long"),
}


@dataclass(frozen=True)
class Limits:
    """The largest request that is accepted. The defaults are a server's."""

    nesting: int = MAX_NESTING
    characters: int = 2**21  # 64 for each token of the longest context. Counting them is quick, and tokenizing is not.
    questions: int = MAX_QUESTIONS
    nodes: int = 2**14
    images: int = MAX_IMAGES
    work: int | None = None  # In tokens, which the encoder counts as it goes.

    def check(self, **counts: int) -> None:
        for name, count in counts.items():
            if count > (limit := getattr(self, name)):
                unit, code, field, kind = _REFUSALS[name]
                raise RequestError(code, f"The request has {count} {unit}; the limit is {limit}.", field, kind=kind)


FORMAT_LIMITS = Limits(characters=sys.maxsize, nodes=sys.maxsize)  # What holds in process too.


@dataclass
class Tally:
    """Counts the values and characters of one request's texts, while it checks that they are JSON."""

    nesting: int = MAX_NESTING
    values: int = 0
    characters: int = 0

    def add(self, text: object) -> None:
        level, self.values = [text], self.values + 1
        for _ in range(self.nesting + 1):
            nested = []
            for value in level:
                if isinstance(value, str):
                    self.characters += len(value)
                elif isinstance(value, dict | list):
                    nested.append(value)
                elif isinstance(value, int):
                    self.characters += value.bit_length() // 3
                elif not isinstance(value, float | None):
                    raise ValueError(f"holds a {type(value).__name__}, which is not a JSON value")
                elif value and not math.isfinite(value):
                    raise ValueError("holds a number that is not finite")
            self.values += sum(map(len, nested))
            _check_values(self.values, MAX_VALUES)
            if not nested:
                return
            level = [key for value in nested if isinstance(value, dict) for key in value]
            if not all(isinstance(key, str) for key in level):
                raise ValueError("has an object key that is not a string")
            level += [item for value in nested for item in (value.values() if isinstance(value, dict) else value)]
        raise ValueError(f"is nested more than {self.nesting} levels deep")


def _check_text(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str | dict | list | None):
        raise ValueError("must be a string, an object, an array or null")
    (info.context or Tally()).add(value)
    return value


Text = Annotated[Any, AfterValidator(_check_text), WithJsonSchema({"type": ["string", "object", "array", "null"]})]


def _check_values(count: int, most: int) -> None:
    if count > most:
        raise too_large(f"The state and questions hold at least {count} JSON values and the limit is {MAX_VALUES}.")


def check_bytes(data: bytes) -> None:
    """Refuses a body of too many values or digits before it is parsed: 32 MiB of empty arrays would take 800 MB."""
    if len(data) > MAX_VALUES:
        import numpy as np

        marks = np.frombuffer(data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_MARKS), np.uint8)
        outside = marks[~np.logical_xor.accumulate(marks == ord('"'))].tobytes()
        # Twice the limit, which counts only the values in texts.
        _check_values(max(outside.count(b","), outside.count(b"[") + outside.count(b"{")), 2 * MAX_VALUES)
        if (digits := len(outside.translate(None, b'",[{'))) > MAX_DIGITS:
            raise too_large(f"The request's numbers have {digits} digits and the limit is {MAX_DIGITS}.")


def check_question(key: str, tokens: int) -> None:
    if tokens > MAX_QUESTION_TOKENS:
        message = (
            f"The question {key!r} has {tokens} tokens that are read together, and the limit is {MAX_QUESTION_TOKENS}. "
            "Put a long text in the state."
        )
        raise RequestError("too_long", message, ("questions", key), kind="state_too_long")


def check_work(tokens: int, limit: int | None, *, in_windows: bool = False) -> None:
    """Refuses a request of over `limit` tokens. If its state is read `in_windows`, it suggests the quick way."""
    if limit is not None and tokens > limit:
        raise too_large(
            f"Over its questions and rotations the request has at least {tokens} tokens, and this server's limit is "
            f"{limit}. Ask fewer questions at once, or for fewer permutations.{f' {QUICK_WAY}' * in_windows}"
        )
