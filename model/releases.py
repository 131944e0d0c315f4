"""The bundled models and their versions. A plain name is the latest version, and `NAME@N` never changes."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

DEFAULT_MODEL = "large"
BUNDLED = Path(str(files("schema_head.model") / "bundled"))


@dataclass(frozen=True)
class Release:
    fingerprint: str
    manifest: str  # The folder in `bundled/` that holds its model.json.
    weights: str  # That which holds its head and adapter. Versions that differ only in their template share them.
    keeps_answers_in_int8: bool = True  # As docs/performance.md measures it.


# Oldest first. Users' files hold these fingerprints, so an entry is never removed, and its answers never change.
RELEASES = {
    "base@1": Release("7841849a2067ae76", "base@1", "base@1"),
    "base@2": Release("439f3937228c1f8f", "base@2", "base@1"),
    "base@3": Release("9c27220d15530d7c", "base", "base"),
    "large@1": Release("cbd3c64159847810", "large@1", "large@1"),
    "large@2": Release("303f4477efe70c31", "large@2", "large@1"),
    "large@3": Release("4dc5304bf7212671", "large", "large"),
    "xl@1": Release("31bfec1fa65c6fdd", "xl", "xl", keeps_answers_in_int8=False),
}


def name_of(fingerprint: str | None) -> str | None:
    """The plain name of the bundled model that has a version with this fingerprint."""
    return next((key.partition("@")[0] for key, one in RELEASES.items() if one.fingerprint == fingerprint), None)


def release_of(name: str, stored: Collection[str]) -> str | None:
    """A plain name gives the version whose fingerprint is among the `stored` ones, or else the latest."""
    versions = [key for key in reversed(RELEASES) if name in (key, key.partition("@")[0])]
    return next((key for key in versions if RELEASES[key].fingerprint in stored), versions[0] if versions else None)
