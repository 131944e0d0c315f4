"""Warnings about likely mistakes in a valid request, which is answered all the same."""

import difflib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from schema_head.protocol.questions import Question
from schema_head.protocol.request import Request

MOST_FIELDS = 3  # Of one question, to be named.
NAME_CHARACTERS = 60

_FIELDS = ("type", "instructions", "criteria", "label", "soft_label")  # The last two belong to labelled records.
# What people write instead, each with the field that they mean.
_MEANT = {
    **dict.fromkeys(("instructions", "question", "prompt", "text", "description", "query", "claim"), "instructions"),
    **dict.fromkeys(("criteria", "options", "choices", "levels", "labels", "classes", "rubric", "scale"), "criteria"),
}


def doubts(body: Mapping[str, Any], request: Request, *, reads_ids: bool) -> Iterator[str]:
    """Yields the warnings. `request` is the parsed `body`. To a model that `reads_ids`, an id counts as text."""
    if _is_blank(request.state) and not (request.images or request.assets):
        yield "state: it is empty, so the answers rest on the questions alone."
    for key, question in request.questions.items():
        place, given = f"questions.{key[:NAME_CHARACTERS]}", body["questions"][key]
        for name in islice((name for name in given if name not in _FIELDS), MOST_FIELDS):
            (nearest,) = difflib.get_close_matches(shown := str(name)[:NAME_CHARACTERS].lower(), _MEANT, 1, 0)
            yield f"{place}: the field {shown!r} is unknown, and was not read. The nearest is {_MEANT[nearest]!r}."
        if not (reads_ids or question.named) and all(
            map(_is_blank, [question.instructions, *question.options.values()])
        ):
            yield f"{place}: it has no text, and the model does not read its id. Give it instructions."
        if twins := _twins(question):
            yield f"{place}: the options {twins[0]!r} and {twins[1]!r} differ only in spacing. Is one a mistake?"


def _is_blank(text: object) -> bool:
    return not (text.strip() if isinstance(text, str) else text)


def _twins(question: Question) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for name in question.options:
        if (other := seen.setdefault("".join(name.replace("_", " ").split()), name)) != name:
            return other[:NAME_CHARACTERS], name[:NAME_CHARACTERS]
    return None
