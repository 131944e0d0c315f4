"""Parses an answer that is JSON into values, each with its key and its place in the answer."""

import json
import re
from collections.abc import Iterator

from schema_head.grading.offsets import Source
from schema_head.protocol.limits import MAX_NESTING

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{}]|[^\s\[\]{},:"]+')
_CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE | re.DOTALL)

# An object's keys and values, or an array's, whose keys are empty. A value is without its quotes and escapes.
Group = list[tuple[str, "Source | Group"]]


def parsed(source: Source) -> Group | None:
    """The members of a JSON object or array. None for any other text."""
    if not source.text.lstrip().startswith(("{", "[")):
        return None
    try:
        json.loads(source.text, strict=False)
        tokens = _TOKEN.finditer(source.text)
        return _group(source, next(tokens)[0], tokens, MAX_NESTING)
    except (ValueError, RecursionError):
        return None


def _group(source: Source, opening: str, tokens: Iterator[re.Match[str]], depth: int) -> Group:
    if not depth:
        raise RecursionError
    members: Group = []
    while (token := next(tokens))[0] not in "]}":
        key, token = (_value(source, token).text, next(tokens)) if opening == "{" else ("", token)
        value = _group(source, token[0], tokens, depth - 1) if token[0] in "[{" else _value(source, token)
        members.append((key, value))
    return members


def _value(source: Source, token: re.Match[str]) -> Source:
    if not token[0].startswith('"'):
        return source.part(range(*token.span()))
    starts = [one.start() for one in _CHARACTER.finditer(source.text, token.start() + 1, token.end() - 1)]
    return Source(json.loads(token[0], strict=False), [source.places[at] for at in (*starts, token.end() - 1)])
