"""The rows of a table that is saved as one JSON object, as pandas' `to_json` does."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from schema_head.protocol import SetupError


def frame_rows(content: dict[str, Any], path: Path) -> list[object] | None:
    """Reads the orients `columns`, `index`, `split` and `table`. None for any other object."""
    data, names = content.get("data"), content.get("columns")
    if isinstance(data, list) and content.keys() == {"schema", "data"}:
        return data
    if isinstance(data, list) and isinstance(names, list) and content.keys() <= {"columns", "index", "data"}:
        keys = list(map(str, names))
        if len(set(keys)) < len(keys) or not all(isinstance(row, list) and len(row) == len(keys) for row in data):
            raise SetupError(f"{path}: its columns need different names, and each row of its data one value for each.")
        return [dict(zip(keys, row, strict=True)) for row in data]
    inner = _shared_keys(content)
    if _are_numbers(content) == _are_numbers(inner):  # Only the numbers of the rows tell them from the columns.
        return None
    if _are_numbers(content):
        return list(content.values())
    return [{name: column[key] for name, column in content.items()} for key in inner]


def may_hold_rows(content: dict[str, Any]) -> bool:
    """Whether an object that is no frame could still be several rows: by column, by id, or in a list."""
    lists = [value for value in content.values() if isinstance(value, list)]
    nested = all(isinstance(value, dict | list) for value in content.values())
    return nested or any(isinstance(item, dict | list) for items in lists for item in items)


def _shared_keys(content: dict[str, Any]) -> Collection[str]:
    """The keys of the object's values, if all are objects with the same keys."""
    first = next(iter(content.values()), None)
    if isinstance(first, dict) and all(isinstance(v, dict) and v.keys() == first.keys() for v in content.values()):
        return first.keys()
    return ()


def _are_numbers(keys: Collection[str]) -> bool:
    return bool(keys) and all(map(str.isdecimal, keys))
