"""Hashes of the states that a model was trained on, so that an evaluation can tell when it meets one again."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from schema_head.protocol import Text, normalised
from schema_head.render.prose import prose

FILE = "trained_states.txt"


def state_hash(state: Text) -> str:
    """Equal for states that differ only in case or spacing."""
    text = " ".join(normalised("NFKC", prose(state)).casefold().split())
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def read_trained_states(folder: Path) -> frozenset[str]:
    """Empty for a model that keeps no record."""
    if not (folder / FILE).exists():
        return frozenset()
    return frozenset((folder / FILE).read_text(encoding="ascii", errors="replace").split())


def write_trained_states(hashes: Iterable[str], folder: Path) -> None:
    (folder / FILE).write_text("".join(f"{digest}\n" for digest in sorted(set(hashes))), encoding="ascii")
