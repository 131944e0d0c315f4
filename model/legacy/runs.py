"""Upgrades the run.json of an evaluation run of format 1."""

from collections.abc import Mapping
from typing import Any

Identity = Mapping[str, Any]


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
