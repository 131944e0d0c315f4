"""Upgrades the folder of an evaluation run of format 1."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

Identity = Mapping[str, Any]


def upgraded(stored: Identity, current: Identity) -> dict[str, Any]:
    """Upgrades a run's identity from format 1. What that format did not record is taken to be as it is now."""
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


def set_aside(report: Path) -> Path | None:
    """Renames a report of format 1, if there is one, since nothing tells whether it was edited."""
    names = (report.with_stem(f"{report.stem}{'.earlier' * times}") for times in count(1))
    return report.rename(next(name for name in names if not name.exists())) if report.exists() else None
