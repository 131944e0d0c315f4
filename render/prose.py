"""JSON values and option names as plain sentences, for backbones that never learned to read JSON.

Stored models were trained on these exact characters, so a change of wording is a new template version.
"""

import json
import re
from contextlib import suppress

from schema_head.protocol import RequestError, Text, parse_json

_WORD_JOINT = re.compile(r"(?<=[^\W_])_(?=[^\W_])|(?<=[a-z])(?=[A-Z][a-z])")
_NUMBER = re.compile(r"([0-9]+)")
# The keys of a turn that hold what was said and done, in the order in which they are read.
SAID = ("content", "parts", "text", "tool_calls", "function_call")
EMPTY: tuple[Text, ...] = (None, "", [], {})  # A turn's other keys are not read if they hold one of these.


def words(name: str) -> str:
    """Splits a name such as `late_delivery` or `LateDelivery` into its words."""
    return _WORD_JOINT.sub(" ", name)


def prose(value: Text) -> str:
    """Writes JSON as sentences: an object as `key: value.`, an array as a list, a chat turn as `role: content.`"""
    if value is None:
        return ""
    if isinstance(value, dict):
        if is_turn(value):
            return _turn(value)
        return " ".join(closed(f"{words(key)}: {_nested(value[key])}") for key in ordered_keys(value))
    if isinstance(value, list):
        return " ".join(map(prose, value)) if all(map(is_turn, value)) else "; ".join(map(_nested, value))
    return value if isinstance(value, str) else json.dumps(value)


def ordered_keys(value: dict[str, Text]) -> list[str]:
    """The keys in natural order, in which `step_2` comes before `step_10`."""

    def natural(key: str) -> list[tuple[int, str]]:
        parts = enumerate(_NUMBER.split(key))
        return [(len(digits := part.lstrip("0")), digits) if at % 2 else (0, part) for at, part in parts]

    return sorted(sorted(value), key=natural)


def is_turn(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role"), str) and not value.keys().isdisjoint(SAID)


def speaker(turn: dict[str, Text]) -> str:
    name = turn.get("name")
    return f"{turn['role']} ({name})" if name and isinstance(name, str) else str(turn["role"])


def _turn(turn: dict[str, Text]) -> str:
    """Writes a chat turn: the speaker, what they said, and in brackets any other keys that are not empty."""
    parts = [part for own in map(turn.get, SAID) for part in (own if isinstance(own, list) else [own])]
    said = " ".join(_part(part) for part in parts if part is not None)
    named = ("role", "name") if isinstance(turn.get("name"), str) else ("role",)
    return closed(f"{speaker(turn)}: {said}") + _others(turn, *named, *SAID)


def _part(part: Text) -> str:
    """Writes a content part or a tool call of the OpenAI, Anthropic or Gemini format."""
    if not isinstance(part, dict):
        return _nested(part)
    if isinstance(text := part.get("text"), str):
        return text + _others(part, "type", "text")
    call = part | inner if isinstance(inner := part.get("function"), dict) else part
    key = next((key for key in ("arguments", "input", "args") if key in call), None)
    if key is None or not isinstance(call.get("name"), str):
        return _nested(part)
    arguments = call[key]
    with suppress(RequestError):  # OpenAI's are JSON inside a string. One that is deeply nested stays a string.
        if isinstance(arguments, str) and arguments.count("{") + arguments.count("[") < 64:
            arguments = parse_json(arguments)
    return f"calls {words(call['name'])} {_nested(arguments)}" + _others(call, "type", "function", "name", key)


def _others(value: dict[str, Text], *read: str) -> str:
    rest = {key: item for key, item in value.items() if key not in read and item not in EMPTY}
    return f" {_nested(rest)}" if rest else ""


def _nested(value: Text) -> str:
    if isinstance(value, dict):
        return f"({prose(value)})"
    if isinstance(value, list):
        return f"[{prose(value)}]"
    return "null" if value is None else prose(value)


def closed(text: str) -> str:
    """The text with a full stop, unless it ends a sentence already."""
    return text if (text := text.rstrip()).endswith((".", "!", "?")) else f"{text}."
