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
    """`late_delivery` and `LateDelivery` as separate words."""
    return _WORD_JOINT.sub(" ", name)


def prose(value: Text, version: int = 2) -> str:
    """An object becomes `key: value.` sentences in key order, an array a list, and a chat turn `role: content.`"""
    if value is None:
        return ""
    if isinstance(value, dict):
        if is_turn(value, version):
            return _turn(value) if version > 1 else _sentence(value["role"], _nested(value["content"], version))
        return " ".join(_sentence(words(key), _nested(value[key], version)) for key in ordered_keys(value, version))
    if isinstance(value, list):
        if all(is_turn(item, version) for item in value):
            return " ".join(prose(item, version) for item in value)
        return "; ".join(_nested(item, version) for item in value)
    return value if isinstance(value, str) else json.dumps(value)


def ordered_keys(value: dict[str, Text], version: int) -> list[str]:
    """From version 2, `step_2` comes before `step_10`."""

    def natural(key: str) -> list[tuple[int, str]]:
        parts = enumerate(_NUMBER.split(key))
        return [(len(digits := part.lstrip("0")), digits) if at % 2 else (0, part) for at, part in parts]

    return sorted(sorted(value), key=natural) if version > 1 else sorted(value)


def is_turn(value: object, version: int) -> bool:
    if not (isinstance(value, dict) and isinstance(value.get("role"), str)):
        return False
    return not value.keys().isdisjoint(SAID) if version > 1 else value.keys() == {"role", "content"}


def speaker(turn: dict[str, Text]) -> str:
    name = turn.get("name")
    return f"{turn['role']} ({name})" if name and isinstance(name, str) else str(turn["role"])


def _turn(turn: dict[str, Text]) -> str:
    """The speaker and what they said come first. Other keys follow in brackets, unless they are empty."""
    parts = [part for own in map(turn.get, SAID) for part in (own if isinstance(own, list) else [own])]
    said = " ".join(_part(part) for part in parts if part is not None)
    named = ("role", "name") if isinstance(turn.get("name"), str) else ("role",)
    return _sentence(speaker(turn), said) + _others(turn, *named, *SAID)


def _part(part: Text) -> str:
    """A content part or a tool call, as the OpenAI, Anthropic and Gemini formats write them."""
    if not isinstance(part, dict):
        return _nested(part, 2)
    if isinstance(text := part.get("text"), str):
        return text + _others(part, "type", "text")
    call = part | inner if isinstance(inner := part.get("function"), dict) else part
    key = next((key for key in ("arguments", "input", "args") if key in call), None)
    if key is None or not isinstance(call.get("name"), str):
        return _nested(part, 2)
    arguments = call[key]
    with suppress(RequestError):  # OpenAI's are JSON inside a string. One that is deeply nested stays a string.
        if isinstance(arguments, str) and arguments.count("{") + arguments.count("[") < 64:
            arguments = parse_json(arguments)
    return f"calls {words(call['name'])} {_nested(arguments, 2)}" + _others(call, "type", "function", "name", key)


def _others(value: dict[str, Text], *read: str) -> str:
    rest = {key: item for key, item in value.items() if key not in read and item not in EMPTY}
    return f" {_nested(rest, 2)}" if rest else ""


def _nested(value: Text, version: int) -> str:
    if isinstance(value, dict):
        return f"({prose(value, version)})"
    if isinstance(value, list):
        return f"[{prose(value, version)}]"
    return "null" if value is None else prose(value, version)


def _sentence(key: str, text: str) -> str:
    return closed(f"{key}: {text}")


def closed(text: str) -> str:
    return text if (text := text.rstrip()).endswith((".", "!", "?")) else f"{text}."
