"""Makes a question of a table's label column."""

from collections.abc import Sequence
from typing import Any

from schema_head.data.inputs import DataFile
from schema_head.data.tables import column_values
from schema_head.protocol import MAX_OPTIONS, NOUL_WORDS, SetupError, fold
from schema_head.render.prose import words


def derive_question(tables: Sequence[DataFile], column: str) -> dict[str, Any]:
    """A noul if the labels are yes and no in some spelling, else a choice among them."""
    places: dict[str, str] = {}  # Where each label first occurs.
    for file in tables:
        for place, label in column_values(file.path, file.reading, column):
            places.setdefault(label, place)
            if len(places) > MAX_OPTIONS:
                raise SetupError(
                    f"{place}: the column {column!r} has more than {MAX_OPTIONS} different labels, which is the "
                    "limit. Is it the label column?"
                )
    if not places:
        raise SetupError(f"No row has a label in the column {column!r}.")
    if {NOUL_WORDS.get(fold(label)) for label in places} == {"true", "false"}:
        return {"type": "noul", "instructions": f"{words(column).removesuffix('?')}?"}
    spellings: dict[str, str] = {}
    for label, place in places.items():
        if (other := spellings.setdefault(fold(label), label)) != label:
            raise SetupError(
                f"{place}: the label {label!r} differs only in case or spelling from {other!r} ({places[other]}). "
                "Write them alike, or name the options in --questions, which reads both as one."
            )
    criteria = dict.fromkeys(sorted(places))
    return {"type": "choice", "instructions": f"What is the {words(column)}?", "criteria": criteria}
