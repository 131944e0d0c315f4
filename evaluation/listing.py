"""The rows that a page lists with their text. It is read from the input again, so that a run never holds all of it."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, Protocol, TypeVar

from schema_head.data.records import Record, Row
from schema_head.evaluation.predictions import Prediction, as_text, option_names, remarks

# What keeps a page quick. A list that would pass either limit ends there, and gives its total.
MOST_ENTRIES = 20_000
MOST_CHARACTERS = 8_000_000

Place = tuple[int, str]  # A row's index, and a question's id.


@dataclass(frozen=True)
class Option:
    name: str
    description: str


@dataclass(frozen=True)
class Said:
    model: str
    option: Option
    probability: float
    remarks: Mapping[str, bool | float | str]


@dataclass(frozen=True)
class Entry:
    id: str
    place: str
    task: str
    state: str
    instructions: str
    gold: Option | None
    answers: Sequence[Said]

    @property
    def characters(self) -> int:
        options = [*filter(None, [self.gold]), *(said.option for said in self.answers)]
        texts = [str(text) for said in self.answers for text in said.remarks.values()]
        texts += [option.name + option.description for option in options]
        return sum(map(len, (self.id, self.place, self.task, self.state, self.instructions, *texts)))


class _Sized(Protocol):
    @property
    def characters(self) -> int: ...


E = TypeVar("E", bound=_Sized)


@dataclass(frozen=True)
class Listing(Generic[E]):
    entries: Sequence[E]
    total: int


Lister = Callable[[Sequence[Place]], Listing[Entry]]


def listing(
    ranked: Sequence[Place], rows: Iterable[Row], by_model: Mapping[str, Iterable[Prediction]]
) -> Listing[Entry]:
    """Lists these answers of one model or several."""

    def make(record: Record, key: str, lines: Sequence[Prediction]) -> Entry:
        return _entry(record, key, dict(zip(by_model, lines, strict=True)))

    return bounded(ranked, rows, by_model.values(), make)


def bounded(
    ranked: Sequence[Place],
    rows: Iterable[Row],
    runs: Iterable[Iterable[Prediction]],
    make: Callable[[Record, str, Sequence[Prediction]], E],
) -> Listing[E]:
    """Makes an entry for each place in `ranked`, in that order, until a limit on the page's size is reached."""
    wanted: dict[int, dict[str, int]] = {}
    for rank, (index, key) in enumerate(ranked[:MOST_ENTRIES]):
        wanted.setdefault(index, {})[key] = rank
    kept: list[tuple[int, E]] = []  # A heap, with the last in rank on top.
    size, end = 0, len(ranked)
    together = islice(zip(rows, *runs, strict=True), max(wanted, default=-1) + 1)
    for index, (row, *lines) in enumerate(together):
        for key, rank in wanted.get(index, {}).items():
            if rank < end and isinstance(row, Record):
                heapq.heappush(kept, (-rank, entry := make(row, key, lines)))
                size += entry.characters
            while size > MOST_CHARACTERS and len(kept) > 1:
                last, dropped = heapq.heappop(kept)
                size, end = size - dropped.characters, -last
    return Listing([entry for _, entry in sorted(kept, reverse=True)], len(ranked))


def _entry(record: Record, key: str, lines: Mapping[str, Prediction]) -> Entry:
    question, answers = record.request.questions[key], []
    described = {} if question.ordered else question.options  # A level's text is its name.

    def option(line: Prediction, row: Prediction, at: int) -> Option:
        return Option(option_names(line, row)[at], as_text(described.get(row["keys"][at])))

    for model, line in lines.items():
        row = next(row for row in line["rows"] if row["question"] == key)
        top = max(row["p"])
        answers.append(Said(model, option(line, row, row["p"].index(top)), top, remarks(line, key)))
    gold = None if row["label"] is None else option(line, row, row["label"])
    state, instructions = as_text(record.request.state, indent=2), as_text(question.instructions)
    return Entry(record.id, record.place, row["task"], state, instructions, gold, answers)
