"""The values of an answer that is JSON, each with its keys and its place in the answer."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from schema_head.protocol.limits import MAX_NESTING

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{}]|[^\s\[\]{},:"]+')
_CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Value:
    text: str  # Without its quotes and escapes.
    places: list[int]  # Where each of its characters starts in the answer, and where the last one ends.


@dataclass(frozen=True)
class Group:
    """An object, or an array, whose members have no key."""

    members: list[tuple[str, "Value | Group"]]


def parsed(text: str) -> Group | None:
    """None for anything but a JSON object or array."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        json.loads(text, strict=False)
        tokens = _TOKEN.finditer(text)
        return _group(next(tokens)[0], tokens, MAX_NESTING)
    except (ValueError, RecursionError):
        return None


def _group(opening: str, tokens: Iterator[re.Match[str]], depth: int) -> Group:
    if not depth:
        raise RecursionError
    members: list[tuple[str, Value | Group]] = []
    while (token := next(tokens))[0] not in "]}":
        key, token = (_value(token).text, next(tokens)) if opening == "{" else ("", token)
        members.append((key, _group(token[0], tokens, depth - 1) if token[0] in "[{" else _value(token)))
    return Group(members)


def _value(token: re.Match[str]) -> Value:
    if not token[0].startswith('"'):
        return Value(token[0], list(range(token.start(), token.end() + 1)))
    starts = [one.start() for one in _CHARACTER.finditer(token.string, token.start() + 1, token.end() - 1)]
    return Value(json.loads(token[0], strict=False), [*starts, token.end() - 1])
