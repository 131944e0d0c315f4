"""Which of a table's columns holds each of the graders' fields."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from schema_head.grading.base import BaseGrader
from schema_head.grading.criterion import Criterion
from schema_head.protocol import SetupError, Text, fold, listed

# The names that Ragas and DeepEval give each field.
OTHER_NAMES = {
    "question": ("user_input", "input"),
    "context": ("retrieved_contexts", "contexts", "retrieval_context"),
    "answer": ("response", "actual_output"),
    "reference": ("ground_truth", "expected_output"),
}
ID = "id"


class Fields:
    def __init__(self, graders: Iterable[BaseGrader[Any]], flags: Sequence[str]) -> None:
        """`flags` are the values of --column."""
        self.columns: dict[str, str] = {}  # By field. It is the field's own name unless a flag gives another.
        self._needed: set[str] = set()
        for grader in graders:
            self.columns |= {field: field for field in grader.fields}
            self._needed.update(grader.fields if isinstance(grader, Criterion) else grader.needed)
        self._named: dict[str, str] = {}
        for text in flags:
            field, _, column = text.partition("=")
            if field not in self.columns or not column:
                raise SetupError(f"--column {text}: write FIELD=NAME, where FIELD is one of {listed(self.columns)}.")
            if self._named.setdefault(field, column) != column:
                raise SetupError(f"--column gives {field} both {self._named[field]!r} and {column!r}. Keep one.")
        self.columns |= self._named
        self._needed.update(self._named)
        self._by_header: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._filled: dict[tuple[str, ...], dict[str, set[str]]] = {}  # By header and field, as `see` found them.

    def row(self, state: Text) -> dict[str, Any]:
        """A row's fields. The question is among them even if no grader reads it, since it tells the rows apart."""
        cells = cells_of(state)
        found = self._in_header(tuple(cells))
        return {field: next((cells[n] for n in names if cells[n] != ""), "") for field, names in found.items() if names}

    def _in_header(self, header: tuple[str, ...]) -> dict[str, list[str]]:
        """The columns that could be each field. They are worked out once for all the rows under a header."""
        if header not in self._by_header:
            self._by_header[header] = {field: self._found(field, header) for field in ("question", *self.columns)}
        return self._by_header[header]

    def _found(self, field: str, names: Iterable[str]) -> list[str]:
        if field in self._named:
            return [name for name in names if fold(name) == fold(self._named[field])]
        # A column that a flag gives to another field is not this one's as well.
        others = set(map(fold, OTHER_NAMES.get(field, ()))) - set(map(fold, self._named.values()))
        return [name for name in names if fold(name) == fold(field) or fold(name) in others]

    def see(self, state: Text) -> None:
        """Notes which columns a row fills, and refuses two that could be the same field. An empty one is no rival."""
        cells = cells_of(state)
        found, filled = self._in_header(tuple(cells)), self._filled.setdefault(tuple(cells), defaultdict(set))
        for field in self.columns:
            filled[field].update(name for name in found[field] if cells[name] != "")
            if len(filled[field]) > 1:
                first, second, *_ = sorted(filled[field])
                raise SetupError(
                    f"The columns {first!r} and {second!r} could both be the {field}. "
                    f"Say which, as in --column {field}={second}."
                )

    def check(self) -> None:
        """Refuses data in which no row that `see` saw has a column for a needed field."""
        names = dict.fromkeys(name for header in self._filled for name in header)
        for field, column in self.columns.items():
            if self._filled and field in self._needed and not self._found(field, names):
                advice = f"Name its {field} as --column {field}=NAME."
                raise SetupError(f"The grader finds no column {column!r} among [{listed(names)}]. {advice}")


def cells_of(state: Text) -> dict[str, Text]:
    return state if isinstance(state, dict) else {}


def id_of(state: Text) -> Text:
    """The row's own id. None if it has none, in which case a report calls it by its file and line."""
    return next((cell for name, cell in cells_of(state).items() if fold(name) == ID), None) or None
