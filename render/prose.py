"""JSON values and option names as plain sentences, for backbones that never learned to read JSON."""

import json
import re

from schema_head.protocol import Text

_WORD_JOINT = re.compile(r"(?<=[^\W_])_(?=[^\W_])|(?<=[a-z])(?=[A-Z][a-z])")


def words(name: str) -> str:
    """`late_delivery` and `LateDelivery` as separate words."""
    return _WORD_JOINT.sub(" ", name)


def prose(value: Text) -> str:
    """An object becomes `key: value.` sentences in key order, an array a list, and a chat turn `role: content.`"""
    if value is None:
        return ""
    if isinstance(value, dict):
        if _is_turn(value):
            return _sentence(value["role"], value["content"])
        return " ".join(_sentence(words(key), value[key]) for key in sorted(value))
    if isinstance(value, list):
        if all(map(_is_turn, value)):
            return " ".join(map(prose, value))
        return "; ".join(map(_nested, value))
    return value if isinstance(value, str) else json.dumps(value)


def _is_turn(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"role", "content"} and isinstance(value["role"], str)


def _nested(value: Text) -> str:
    if isinstance(value, dict):
        return f"({prose(value)})"
    if isinstance(value, list):
        return f"[{prose(value)}]"
    return "null" if value is None else prose(value)


def _sentence(key: str, value: Text) -> str:
    text = f"{key}: {_nested(value)}".rstrip()
    return text if text.endswith((".", "!", "?")) else f"{text}."
