"""The three question types. Each is a list of named options, and knows its labels and its answer."""

import json
import re
from abc import abstractmethod
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from schema_head.protocol.answers import ChoiceAnswer, Logprobs, NoulAnswer, QuestionType, ScoreAnswer
from schema_head.protocol.folding import fold
from schema_head.protocol.limits import MAX_LEVELS, MAX_OPTIONS, Text

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[np.float64]
else:  # A pipe to a server should start at once, and needs no numpy.
    Array = Any

QUESTION_TYPES: tuple[QuestionType, ...] = get_args(QuestionType)
_SPELLINGS = {"true": ("true", "yes", "t", "y", "1"), "false": ("false", "no", "f", "n", "0")}
NOUL_WORDS = {word: option for option, words in _SPELLINGS.items() for word in words}
_LEADING_NUMBER = re.compile(r"-?\d+(?![.,]?\d)")
_LISTED_OPTIONS = 12


def check_names(entries: dict[str, Any]) -> dict[str, Any]:
    if not all(name.strip() for name in entries):
        raise ValueError("has a blank key")
    return entries


def listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, list(names)[:_LISTED_OPTIONS])) + ", ..." * (len(names) > _LISTED_OPTIONS)


# Checked by `check_names`, whose message is clearer than a pattern's.
NAMED = Field(fail_fast=True, json_schema_extra={"propertyNames": {"pattern": r"\S"}})


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class _Question(Strict):
    type: QuestionType
    instructions: Text = None

    named: ClassVar[bool] = False  # The caller names the options, so they identify the question and have no order.
    ordered: ClassVar[bool] = False  # The options are levels, which never move.
    columns: ClassVar[tuple[str, ...]] = ("answer", "probability")  # Of its `cells` in a table.

    @property
    @abstractmethod
    def options(self) -> dict[str, Text]:
        """The options' descriptions by name, in canonical order."""

    @property
    def metric_keys(self) -> tuple[str, ...]:
        """The options in the order that breaks a metric's ties."""
        return tuple(self.options)

    def rotation(self, turn: int) -> tuple[int, ...]:
        """The canonical index of the option at each displayed position."""
        count, shift = len(self.options), 0 if self.ordered else turn
        return tuple((position + shift) % count for position in range(count))

    def shares(self, answer: Mapping[str, Any]) -> Mapping[str, float]:
        """The probabilities by option, from an answer as the wire has it."""
        return dict(answer["probabilities"])

    def cells(self, shares: Mapping[str, float]) -> tuple[str | bool | float, ...]:
        name = max(shares, key=shares.__getitem__)
        return name, shares[name]

    def hosted_confidence(self, p: Array) -> float:
        return (float(p.max()) - 1 / len(p)) / (1 - 1 / len(p))

    def _find(self, label: object) -> tuple[str, list[str], list[str]]:
        """Returns the folded label, the options with that name, and the options with that description."""
        written, options = fold(label if isinstance(label, str) else json.dumps(label)), self.options
        described = [name for name, text in options.items() if isinstance(text, str) and fold(text) == written]
        return written, [name for name in options if fold(name) == written], described


class Choice(_Question):
    type: Literal["choice"]
    criteria: Annotated[
        dict[str, Text], Field(min_length=1, max_length=MAX_OPTIONS), NAMED, AfterValidator(check_names)
    ]

    named = True

    @property
    def options(self) -> dict[str, Text]:
        return self.criteria

    def answer(self, p: Array, confidence: float, logprobs: Logprobs) -> ChoiceAnswer:
        shares = dict(zip(self.options, p.tolist(), strict=True))
        best = list(shares)[p.argmax()]
        return ChoiceAnswer(type="choice", choice=best, probabilities=shares, confidence=confidence, logprobs=logprobs)

    def meant_by(self, label: object) -> tuple[list[str], str]:
        """The options that a gold label may mean, and what to say of it if there are none."""
        _, by_name, by_text = self._find(label)
        text = label if isinstance(label, str) else json.dumps(label)
        return [text] if text in self.options else by_name or by_text, f"is none of {listed(self.options)}"


class Noul(_Question):
    type: Literal["noul"]
    criteria: Annotated[dict[Literal["true", "false"], Text], Field(fail_fast=True)] | None = None

    @property
    def options(self) -> dict[str, Text]:
        criteria = self.criteria or {}
        return {"true": criteria.get("true"), "false": criteria.get("false")}

    @property
    def metric_keys(self) -> tuple[str, ...]:
        return "false", "true"

    def answer(self, p: Array, confidence: float, logprobs: Logprobs) -> NoulAnswer:
        return NoulAnswer(type="noul", noul=float(p[0]), logprobs=logprobs)

    def shares(self, answer: Mapping[str, Any]) -> Mapping[str, float]:
        return {"true": answer["noul"], "false": 1 - answer["noul"]}

    def cells(self, shares: Mapping[str, float]) -> tuple[str | bool | float, ...]:
        name, share = super().cells(shares)
        return name == "true", share

    def meant_by(self, label: object) -> tuple[list[str], str]:
        written, _, by_text = self._find(label)
        return [NOUL_WORDS[written]] if written in NOUL_WORDS else by_text, "is none of 'yes', 'no'"


class Score(_Question):
    type: Literal["score"]
    criteria: Annotated[list[Text], Field(min_length=1, max_length=MAX_LEVELS)]

    ordered = True
    columns = ("answer", "probability", "score")

    @property
    def options(self) -> dict[str, Text]:
        return {str(index): level for index, level in enumerate(self.criteria)}

    @property
    def numbers(self) -> dict[str, str]:
        """By option, the numbers that the levels give themselves, as in `1 star` to `5 stars`. Often none."""
        texts = {name: fold(level) for name, level in self.options.items() if isinstance(level, str)}
        numbers = {name: match[0] for name, text in texts.items() if (match := _LEADING_NUMBER.match(text))}
        return numbers if len(numbers) == len(self.criteria) else {}

    def answer(self, p: Array, confidence: float, logprobs: Logprobs) -> ScoreAnswer:
        return ScoreAnswer(
            type="score",
            score=min(float(p @ list(range(len(p)))), len(p) - 1.0),
            legend={name: name if level is None else level for name, level in self.options.items()},
            probabilities=dict(zip(self.options, p.tolist(), strict=True)),
            confidence=confidence,
            logprobs=logprobs,
        )

    def cells(self, shares: Mapping[str, float]) -> tuple[str | bool | float, ...]:
        name, share = super().cells(shares)
        level = self.criteria[int(name)]
        return level if isinstance(level, str) else name, share, sum(int(key) * p for key, p in shares.items())

    def hosted_confidence(self, p: Array) -> float:
        best, middle, levels = int(p.argmax()), (len(p) - 1) / 2, range(len(p))
        return 1 - float(p @ [abs(one - best) for one in levels]) / fmean(abs(one - middle) for one in levels)

    def meant_by(self, label: object) -> tuple[list[str], str]:
        written, by_name, by_text = self._find(label)
        if isinstance(label, str) and (numbers := self.numbers):
            return by_text or [name for name in numbers if numbers[name] == written], "is not a level's text or number"
        matches = by_text or by_name if isinstance(label, str) else by_name  # A JSON number is always the index.
        return matches, f"is not a level's text or an index from 0 to {len(self.criteria) - 1}"


Question = Annotated[Choice | Noul | Score, Field(discriminator="type")]
