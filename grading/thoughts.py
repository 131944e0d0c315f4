"""Finds the reasoning that a model writes before its answer, between tags such as <think> and </think>."""

import re
from typing import TypeVar

from schema_head.grading.offsets import blanked

_TAG = re.compile(r"(?<!`)<(/?)(?:think|thinking|thought|reasoning)>", re.IGNORECASE)

T = TypeVar("T")


def thoughts(text: str) -> list[range]:
    """The spans of reasoning. A chat template may leave out the opening tag, and a cut-off answer the closing one."""
    found: list[range] = []
    start = None
    for tag in _TAG.finditer(text):
        if not tag[1]:
            start = tag.start() if start is None else start
        elif start is not None or not found:
            found.append(range(start or 0, tag.end()))
            start = None
    return [range(start, len(text))] if start is not None and not text[:start].strip() else found


def final(answer: T) -> T | str:
    """The answer without its reasoning."""
    return blanked(answer, spans).strip() if isinstance(answer, str) and (spans := thoughts(answer)) else answer
