"""Reads a gold label as people write it."""

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from schema_head.data.cells import cell_text
from schema_head.data.records import Gold
from schema_head.protocol import Question, RequestError, Tags, fold, listed, parse_json

_SUM_TOLERANCE = 0.02  # For rounded shares, such as three times 0.33.
# As people, spreadsheets, R, pandas and databases write it.
_MISSING = ("n/a", "#n/a", "na", "nan", "null", "<na>", "\\n")
_NO_TAGS = "none"
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_PYTHON_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED.pattern})[,\s]*)+]")  # numpy puts no comma between the items.


def is_missing(label: str) -> bool:
    return fold(label) in _MISSING


def read_gold(key: str, question: Question, label: object, task: str) -> Gold | None:
    """The option that a label names. None if the label is absent, blank, or a word such as N/A that is no option."""
    if label is None or (isinstance(label, str) and not label.strip() and label not in question.options):
        return None
    if isinstance(label, str) and is_missing(label) and not question.meant_by(label)[0]:
        return None
    return Gold(task, question.metric_keys, question.metric_keys.index(_option_named(key, question, label)))


def listed_tags(cell: str) -> list[str] | None:
    """The items of a cell that is a list of names, as JSON has it or as pandas writes it into a CSV. Otherwise None."""
    if not cell.startswith("["):
        return None
    with suppress(RequestError):
        items = parse_json(cell)
        return None if any(isinstance(one, dict | list) for one in items) else list(map(cell_text, items))
    return [item[1:-1] for item in _QUOTED.findall(cell)] if _PYTHON_LIST.fullmatch(cell) else None


def split_tags(cell: str, separator: str) -> list[str]:
    """The tags in a cell. Empty if it says `none`."""
    parts = cell.split(separator) if (items := listed_tags(cell)) is None else items
    tags = [tag for part in parts if (tag := part.strip())]
    return [] if list(map(fold, tags)) == [_NO_TAGS] else tags


def read_tags(cell: str, tags: Tags) -> dict[str, bool]:
    """Whether each tag applies. Empty for a cell that is blank, or says that it is missing."""
    if not cell or is_missing(cell):
        return {}
    names = {fold(name): name for name in tags.names}
    given = {fold(tag): tag for tag in split_tags(cell, tags.separator) if not is_missing(tag)}
    if unknown := [tag for folded, tag in given.items() if folded not in names]:
        raise RequestError("bad_label", f"The tag {unknown[0]!r} is none of {listed(tags.names)}.")
    return {name: folded in given for folded, name in names.items()}


def read_soft_label(key: str, question: Question, shares: object) -> dict[str, float]:
    """Reads a soft label as probabilities by option. It may be an object, a noul's number, or a score's list."""

    def refuse(problem: str) -> RequestError:
        return RequestError("bad_label", f"The soft_label of the question {key!r} {problem}.")

    if isinstance(shares, dict):
        pairs = [
            (name if name in question.options else _option_named(key, question, name), share)
            for name, share in shares.items()
        ]
    elif question.type == "noul" and isinstance(shares, int | float) and not isinstance(shares, bool):
        pairs = list(question.shares({"noul": shares}).items())
    elif question.ordered and isinstance(shares, list) and len(shares) == len(question.options):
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
    """The questions without their labels, which must never reach the server that is being measured."""
    return {key: {k: v for k, v in q.items() if k not in ("label", "soft_label")} for key, q in questions.items()}


def _option_named(key: str, question: Question, label: object) -> str:
    matches, complaint = question.meant_by(label)
    if len(matches) != 1:
        problem = f"could be any of the options {matches}" if matches else complaint
        hint = "" if matches else _nearest(question, fold(str(label)))
        raise RequestError("bad_label", f"The label {label!r} of the question {key!r} {problem}.{hint}")
    return matches[0]


def _nearest(question: Question, label: str) -> str:
    texts = [text for text in question.options.values() if isinstance(text, str)]
    written = {
        fold(one): one for one in [*texts, *(("yes", "no") if question.type == "noul" else ()), *question.options]
    }
    return "".join(f" Is it {written[one]!r}?" for one in difflib.get_close_matches(label[:200], written, 1))
