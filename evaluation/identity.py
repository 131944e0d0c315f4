"""What identifies a run, as run.json stores it, and the upgrade of its earlier format."""

from collections.abc import Iterator, Mapping
from typing import Any

# 2 adds a server's precision and escalation, and a second model's temperatures and precision.
# Its folder has a record of what was written, and its long states are read whole by default.
FORMAT_VERSION = 2

Identity = Mapping[str, Any]

_NAMES = {"dtype": "precision", "model": "name", "remote": "place"}


def differences(stored: Identity, current: Identity) -> list[str]:
    """The names of the parts that differ, with what differs in the model."""
    found = []
    for key in _differing(stored, current):
        both = key == "model" and key in stored and key in current
        parts = [_NAMES.get(part, part) for part in _differing(stored[key], current[key])] if both else []
        found.append(f"{key} ({', '.join(parts)})" if parts else key)
    return found


def _differing(stored: Identity, current: Identity) -> Iterator[str]:
    return (key for key in {**current, **stored} if current.get(key) != stored.get(key))


def upgraded(stored: Identity, current: Identity) -> dict[str, Any]:
    """A run of format 1 in today's. What that format did not record is taken to be as it is now."""
    run = dict(stored)
    if current.get("read_all") is False:
        run.setdefault("read_all", False)  # The default of its day.
    if "model" in run and "model" in current:
        run["model"] = upgraded_model(run["model"], current["model"])
    return run


def upgraded_model(stored: Identity, current: Identity) -> dict[str, Any]:
    """An engine's stored identity, with the parts that format 1 lacks taken from its current one."""
    model, second, now = dict(stored), stored.get("escalation", {}), current.get("escalation", {})
    if current.get("remote") and not model.keys() & {"remote", "dtype"}:
        return {key: current[key] for key in ("remote", "dtype", "escalation") if key in current} | model
    if "fingerprint" in second and "temperatures" not in second and "temperatures" in now:
        # Format 1 names a second model's precision only if it is int8.
        dtype = "float32" if now["dtype"] == "int8" else now["dtype"]
        model["escalation"] = {"temperatures": now["temperatures"], "dtype": dtype} | second
    return model
