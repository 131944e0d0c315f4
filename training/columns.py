"""Makes a question of a table's label column."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from schema_head.data.inputs import DataFile
from schema_head.data.labels import is_missing
from schema_head.data.tables import column_values
from schema_head.protocol import MAX_OPTIONS, NOUL_WORDS, SetupError, fold
from schema_head.render.prose import words

CODE_LETTERS = 5


def derive_question(tables: Sequence[DataFile], column: str) -> dict[str, Any]:
    """A noul if the labels are yes and no in some spelling, else a choice among their commonest spellings."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for file in tables:
        for place, label in column_values(file.path, file.reading, column):
            spellings[fold(label)][label] += 1
            if len(spellings) > MAX_OPTIONS and sum(not is_missing(one) for one in spellings) > MAX_OPTIONS:
                raise SetupError(
                    f"{place}: the column {column!r} has more than {MAX_OPTIONS} different labels, which is the "
                    "limit. Is it the label column?"
                )
    # Of equally common spellings, the first.
    labels = [max(counts, key=counts.__getitem__) for counts in spellings.values()]
    if not (kept := [label for label in labels if not is_missing(label)]):
        raise SetupError(f"No row has a label in the column {column!r}.")
    if {NOUL_WORDS.get(fold(label)) for label in kept} == {"true", "false"}:
        return {"type": "noul", "instructions": f"{words(column).removesuffix('?')}?"}
    if "NA" in labels and all(label.isupper() and len(label) <= CODE_LETTERS for label in kept):
        kept.append("NA")  # Beside EU and APAC, it is a region.
    return {"type": "choice", "instructions": f"What is the {words(column)}?", "criteria": dict.fromkeys(sorted(kept))}
