"""Reads a gold label as people write it."""

import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from evaluation.records import Gold, metric_keys
from render.errors import RequestError
from render.request import Question

_NOUL_WORDS = {
    **dict.fromkeys(("true", "yes", "t", "y", "1"), "true"),
    **dict.fromkeys(("false", "no", "f", "n", "0"), "false"),
}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # A spreadsheet's 1.0 or 1,00; not 1,000.
_LEADING_NUMBER = re.compile(r"-?\d+(?![.,]?\d)")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d_", "''\"\" ")
_LISTED_OPTIONS = 12
_SUM_TOLERANCE = 0.02  # For rounded shares, such as three times 0.33.


def fold(text: str) -> str:
    """The text without the differences that nobody means: case, spacing, underscores, kinds of quote, a final stop."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_QUOTES).casefold().split()).removesuffix(".")
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def noul_side(text: str) -> str | None:
    return _NOUL_WORDS.get(fold(text))


def read_gold(key: str, question: Question, label: object, task: str) -> Gold | None:
    """None for a label that is absent or blank."""
    if label is None or (isinstance(label, str) and not label.strip() and label not in question.options):
        return None
    keys = metric_keys(question)
    return Gold(task, keys, keys.index(_option_named(key, question, label)))


def read_soft_label(key: str, question: Question, shares: object) -> dict[str, float]:
    """Probabilities by option, as an answer gives them: an object, a noul's number, or a score's list."""

    def refuse(problem: str) -> RequestError:
        return RequestError("bad_label", f"The soft_label of the question {key!r} {problem}.")

    if isinstance(shares, dict):
        pairs = [
            (name if name in question.options else _option_named(key, question, name), share)
            for name, share in shares.items()
        ]
    elif question.type == "noul" and isinstance(shares, int | float) and not isinstance(shares, bool):
        pairs = [("true", shares), ("false", 1 - shares)]
    elif question.type == "score" and isinstance(shares, list) and len(shares) == len(question.options):
        pairs = list(zip(question.options, shares, strict=True))
    else:
        other = {"noul": ", or one number", "score": ", or a list with one for each level"}.get(question.type, "")
        raise refuse(f"must be an object of probabilities by option{other}")
    given = dict(pairs)
    if len(given) < len(pairs):
        raise refuse("names an option twice")
    if not all(type(share) in (int, float) and 0 <= share <= 1 for share in given.values()):
        raise refuse("holds a value that is not a number from 0 to 1")
    if abs((total := sum(given.values())) - 1) > _SUM_TOLERANCE:
        raise refuse(f"sums to {total:g}, not 1")
    return {name: given.get(name, 0) / total for name in question.options}


def without_labels(questions: Mapping[str, Any]) -> dict[str, Any]:
    """A label must never reach the server that is being measured."""
    return {key: {k: v for k, v in q.items() if k not in ("label", "soft_label")} for key, q in questions.items()}


def level_numbers(question: Question) -> dict[str, str]:
    """By option, the numbers that a score's levels give themselves, as in `1 star` to `5 stars`. Often none."""
    if question.type != "score":
        return {}
    found = {
        name: _LEADING_NUMBER.match(fold(level)) for name, level in question.options.items() if isinstance(level, str)
    }
    numbers = {name: match[0] for name, match in found.items() if match}
    return numbers if len(numbers) == len(question.options) else {}


def _option_named(key: str, question: Question, label: object) -> str:
    text = label if isinstance(label, str) else json.dumps(label)
    written, options = fold(text), question.options
    by_name = [name for name in options if fold(name) == written]
    by_text = [name for name, value in options.items() if isinstance(value, str) and fold(value) == written]
    numbers = level_numbers(question)
    if question.type == "noul":
        matches = [side] if (side := noul_side(text)) else by_text
    elif question.type == "choice":
        matches = [text] if text in options else by_name or by_text
    elif isinstance(label, str):
        matches = by_text or ([name for name in numbers if numbers[name] == written] if numbers else by_name)
    else:
        matches = by_name  # A JSON number is always the level's index.
    if len(matches) == 1:
        return matches[0]

    if matches:
        problem = f"could be any of the options {matches}"
    elif question.type == "score":
        counted = numbers and isinstance(label, str)
        problem = "is not a level's text or " + ("number" if counted else f"an index from 0 to {len(options) - 1}")
    else:
        names = ["yes", "no"] if question.type == "noul" else list(options)
        problem = (
            f"is none of {', '.join(map(repr, names[:_LISTED_OPTIONS]))}{', ...' * (len(names) > _LISTED_OPTIONS)}"
        )
    raise RequestError("bad_label", f"The label {label!r} of the question {key!r} {problem}.")
