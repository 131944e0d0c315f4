"""Finds the reasoning that a model writes before its answer, between tags such as <think> and </think>."""

import re
from typing import TypeVar

_TAG = re.compile(r"(?<!`)<(/?)(?:think|thinking|thought|reasoning)>", re.IGNORECASE)

T = TypeVar("T")


def thoughts(text: str) -> list[range]:
    """Some chat templates leave out the opening tag. An answer that was cut off lacks the closing one."""
    found: list[range] = []
    start = None
    for tag in _TAG.finditer(text):
        if not tag[1]:
            start = tag.start() if start is None else start
        elif start is not None or not found:
            found.append(range(start or 0, tag.end()))
            start = None
    return [range(start, len(text))] if start is not None and not text[:start].strip() else found


def blanked(text: str, spans: list[range]) -> str:
    """The text with blanks in place of the spans, so that everything else keeps its offsets."""
    characters = list(text)
    for span in spans:
        characters[span.start : span.stop] = " " * len(span)
    return "".join(characters)


def final(answer: T) -> T | str:
    """The answer without its reasoning."""
    return blanked(answer, spans).strip() if isinstance(answer, str) and (spans := thoughts(answer)) else answer
