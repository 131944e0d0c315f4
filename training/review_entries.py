"""A review list as the training report shows it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from schema_head.data.cells import cell_text
from schema_head.evaluation.listing import MOST_CHARACTERS, MOST_ENTRIES, Listing
from schema_head.evaluation.predictions import as_text
from schema_head.training.data import TableRow
from schema_head.training.review import Guess, ReviewList


@dataclass(frozen=True)
class _Column:
    column: str
    label: str  # Empty unless it is disputed.
    answer: str
    probability: float


@dataclass(frozen=True)
class _Entry:
    id: str
    place: str
    text: str
    guesses: Sequence[_Column]

    @property
    def characters(self) -> int:
        return len(self.text)


@dataclass(frozen=True)
class Review:
    of: ReviewList
    command: str  # That trains on the list as well.

    @property
    def rows(self) -> Listing[_Entry]:
        entries, room = [], MOST_CHARACTERS
        for row, guesses in self.of.rows[:MOST_ENTRIES]:
            record = row.record
            entry = _Entry(record.id, record.place, as_text(record.request.state, 2), [*self._columns(row, guesses)])
            if (room := room - entry.characters) < 0:
                break
            entries.append(entry)
        return Listing(entries, len(self.of.rows))

    def _columns(self, row: TableRow, guesses: Mapping[str, Guess]) -> Iterator[_Column]:
        """Only the columns that want a look: those that are disputed, or in a list to label those that are blank."""
        checks, cells = self.of.checks_labels, row.sheet.lines[row.name].cells
        wanted = [name for name, guess in guesses.items() if (guess.disputed if checks else not guess.labelled)]
        for name in wanted or guesses:
            at, guess = row.sheet.table.column(name), guesses[name]
            label = cell_text(cells[at]) if guess.disputed and at is not None else ""
            yield _Column(name, label, cell_text(guess.answer), guess.probability)
