"""What identifies a run, as run.json stores it."""

from collections.abc import Iterator, Mapping
from typing import Any

# 2 adds a server's precision and escalation, and a second model's temperatures and precision.
# Its folder has a record of what was written, and its long states are read whole by default.
FORMAT_VERSION = 2

Identity = Mapping[str, Any]

_NAMES = {"dtype": "precision", "model": "name", "remote": "place"}


def differences(stored: Identity, current: Identity) -> list[str]:
    """The names of the parts that differ, with what differs in the model."""
    found, stored, current = [], _unnamed(stored), _unnamed(current)
    for key in _differing(stored, current):
        both = key == "model" and key in stored and key in current
        parts = [_NAMES.get(part, part) for part in _differing(stored[key], current[key])] if both else []
        found.append(f"{key} ({', '.join(parts)})" if parts else key)
    return found


def _unnamed(part: Identity) -> dict[str, Any]:
    """Leaves out the name of each model that has a fingerprint: under another name it gives the same answers."""
    kept = {key: value for key, value in part.items() if key != "model" or not part.get("fingerprint")}
    return {key: _unnamed(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _differing(stored: Identity, current: Identity) -> Iterator[str]:
    return (key for key in {**current, **stored} if current.get(key) != stored.get(key))
