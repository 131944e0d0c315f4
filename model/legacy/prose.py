"""Version 1 of JSON as sentences, which older templates were trained on and every stored hash of a state is made from.

It differs from today's in its plain order of keys, and in that a chat turn has a role, a content and nothing else.
"""

import json

from schema_head.protocol import Text
from schema_head.render.prose import closed, words


def first_prose(value: Text) -> str:
    if isinstance(value, dict):
        fields = [(value["role"], "content")] if _is_turn(value) else [(words(key), key) for key in sorted(value)]
        return " ".join(closed(f"{name}: {_nested(value[key])}") for name, key in fields)
    if isinstance(value, list):
        return " ".join(map(first_prose, value)) if all(map(_is_turn, value)) else "; ".join(map(_nested, value))
    return "" if value is None else _nested(value)


def _is_turn(value: Text) -> bool:
    return isinstance(value, dict) and value.keys() == {"role", "content"} and isinstance(value["role"], str)


def _nested(value: Text) -> str:
    if isinstance(value, dict | list):
        return f"({first_prose(value)})" if isinstance(value, dict) else f"[{first_prose(value)}]"
    return value if isinstance(value, str) else json.dumps(value)
