"""Hashes of the states that a model was trained on, so that an evaluation can tell when it meets one again."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from schema_head.model.legacy.prose import first_prose
from schema_head.protocol import Text, normalised

FILE = "trained_states.txt"
FEWEST_LETTERS = 12  # A shorter field, such as a code or an amount, does not tell which row it is from.


def state_hash(state: Text) -> str:
    """Hashes a state, whatever its case and spacing. Model folders store such hashes, so this never changes."""
    text = " ".join(normalised("NFKC", first_prose(state)).casefold().split())
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def trained_hashes(states: Iterable[Text]) -> set[str]:
    """The hashes to store: each state's, and that of its longest field if no other of these states shares it.

    The second finds a row again when it is read with other columns, or under another id.
    """
    longest = {state_hash(state): _longest_field(state) for state in states}
    counts = Counter(state_hash(text) for text in longest.values() if _letters(text) >= FEWEST_LETTERS)
    return longest.keys() | {digest for digest, count in counts.items() if count == 1}


def was_trained_on(state: Text, hashes: Collection[str]) -> bool:
    """Whether the state, or its longest field, is among a model's stored hashes."""
    return bool(hashes) and any(state_hash(text) in hashes for text in (state, _longest_field(state) or state))


def _longest_field(state: Text) -> str:
    fields = state.values() if isinstance(state, dict) else ()
    return max((text for text in fields if isinstance(text, str) and _letters(text)), key=_letters, default="")


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def read_trained_states(folder: Path) -> frozenset[str]:
    """A model's stored hashes, which are none if it keeps no record."""
    if not (folder / FILE).exists():
        return frozenset()
    return frozenset((folder / FILE).read_text(encoding="ascii", errors="replace").split())


def write_trained_states(hashes: Iterable[str], folder: Path) -> None:
    (folder / FILE).write_text("".join(f"{digest}\n" for digest in sorted(set(hashes))), encoding="ascii")
