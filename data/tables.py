"""Records from a table: a state from each row, the same questions for all, and gold labels from columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from schema_head.data.cells import Cell, Line, Unknown, cell_text
from schema_head.data.flags import column_names
from schema_head.data.grids import JSON_KINDS
from schema_head.data.header import Table, filled, find_table
from schema_head.data.labels import read_gold, read_tags
from schema_head.data.objects import STATE
from schema_head.data.records import BadRow, Gold, Record, Row
from schema_head.data.text_files import kind_of, stem_of
from schema_head.protocol import RequestError, SetupError, Tags, Text, fold, normalised, parse_request


@dataclass(frozen=True)
class Reading:
    """How the user says that the files are to be read. A run stores these fields, and resumes only with equal ones."""

    questions: Mapping[str, Any] = field(default_factory=dict)
    text_column: str | tuple[str, ...] | None = None  # Several make the state an object.
    label_columns: Mapping[str, str] = field(default_factory=dict)  # By question id.
    sheet: str | None = None
    encoding: str = "utf-8"
    tags: Tags | None = None

    @property
    def text_columns(self) -> tuple[str, ...]:
        return column_names(self.text_column)

    def gold_column(self, key: str) -> str:
        """The name of the column with a question's labels. A table may lack it, unless it is in `label_columns`."""
        return self.label_columns.get(key, self.tags.column if self.tags and key in self.tags.names else key)

    @property
    def gold_columns(self) -> list[str]:
        return list(dict.fromkeys(map(self.gold_column, [*self.questions, *self.label_columns])))


def open_table(path: Path, reading: Reading) -> Table:
    if not reading.questions and not reading.label_columns:
        raise SetupError(f"{path} is a table, which holds no questions. Give them as --questions FILE.")
    texts = () if kind_of(path) in JSON_KINDS else reading.text_columns  # There, `state` may stand in for them.
    needed = [*texts, *reading.label_columns.values()]
    return find_table(path, reading.encoding, reading.sheet, needed, reading.gold_columns)


def text_columns(path: Path, table: Table, names: Sequence[str]) -> dict[int, str]:
    """The text columns' names by their index. In JSON, a field called `state` stands in if none of them is there."""
    found = {at: name for name in names if (at := table.column(name)) is not None}
    if not found and kind_of(path) in JSON_KINDS and STATE in table.names:
        return {table.names.index(STATE): STATE}
    for name in names:
        if table.column(name) is None:
            raise SetupError(f"{table.header.place}: there is no field {name!r}. Its objects have {table.names}.")
    return found


def unread_parts(path: Path, table: Table) -> Iterator[str]:
    """Notices about the parts of a file that are not read as rows: a title, and other sheets."""
    if title := [" ".join(filled(line)) for line in table.above]:
        yield f"{table.header.place} is taken as the header, and what is above it as a title: {title}."
    if table.unread:
        yield f"{path}: only the sheet {table.grid.sheet!r} is read, and not {list(table.unread)}. --sheet chooses."


def column_values(table: Table, name: str) -> Iterator[tuple[str, str]]:
    """The place and text of each cell that is not empty. Bad rows are passed over: `TableRows` reports them."""
    index = table.column(name)
    for line in table.lines():
        if table.repeats_header(line) or index is None or not index < len(line.cells) <= len(table.names):
            continue
        if text := _plain(line.cells[index]):
            yield line.place, text


def _plain(cell: Cell) -> str:
    """A cell's text with its line ends, spaces and accents normalised, as programs save these differently."""
    return re.sub(r"\r\n?", "\n", normalised("NFC", cell_text(cell))).replace("\xa0", " ").strip()


class TableRows:
    def __init__(self, path: Path, table: Table, reading: Reading, suite: str) -> None:
        self._table, self._stem, self._suite, self._tags = table, stem_of(path), suite, reading.tags
        self._body = {"state": "", "questions": dict(reading.questions)}
        self._request = parse_request(self._body)
        named = text_columns(path, table, reading.text_columns)
        self._text = next(iter(named)) if len(named) == 1 else None  # Otherwise the state is an object.
        columns = {key: table.column(reading.gold_column(key)) for key in reading.questions}
        self._labels = {key: index for key, index in columns.items() if index is not None}
        self._id = next((index for index, name in enumerate(table.names) if fold(name) == "id"), None)
        # The whole row never includes its gold labels, which would give the answer away.
        self._fields = named or {at: name for at, name in enumerate(table.names) if at not in self._labels.values()}
        if not self._fields or not self._fields.keys().isdisjoint(self._labels.values()):
            raise SetupError(f"{table.header.place}: the text column is also a gold column. Rename it or the question.")
        for name in filter(None, self._fields.values()):
            table.column(name)  # Two fields of one name would lose one of them.

    def __iter__(self) -> Iterator[Row]:
        seen: dict[str, set[str]] = {key: set() for key in self._labels}
        for line in self._table.lines():
            texts = [_plain(cell) for cell in line.cells]
            texts += [""] * (len(self._table.header.cells) - len(texts))
            row_id = (texts[self._id] if self._id is not None else "") or f"{self._stem}:{line.number}"
            for key, index in self._labels.items():
                if (label := fold(texts[index])).isdigit() and len(label) <= 2:
                    seen[key].add(label)
            try:
                self._check(line, texts)
                state, gold = self._state(line, texts), self._gold(texts)
            except RequestError as error:
                yield BadRow(line.place, row_id, error.code, error.message)
            else:
                request = self._request.model_copy(update={"state": state})
                yield Record(line.place, row_id, self._body | {"state": state}, request, gold, self._suite, self._stem)
        self._check_counting(seen)

    def _check(self, line: Line, texts: list[str]) -> None:
        names = self._table.names
        if line.fault:
            raise RequestError("bad_row", line.fault)
        if self._table.repeats_header(line):
            raise RequestError("bad_row", "The row repeats the header.")
        if len(texts) > len(names):
            quote = ", and quote a text that holds the delimiter" if self._table.grid.delimiter else ""
            advice = f"Name every column{quote}."
            raise RequestError("bad_row", f"The row has {len(texts)} cells and the header {len(names)}. {advice}")
        for index, cell in enumerate(line.cells):
            if isinstance(cell, Unknown) and (index in self._fields or index in self._labels.values()):
                raise RequestError("bad_row", f"The column {names[index]!r} holds {cell.cause}")

    def _state(self, line: Line, texts: list[str]) -> Text:
        nested = {at: cell for at, cell in enumerate(line.cells) if isinstance(cell, dict | list)}
        if self._text is not None:
            if not texts[self._text]:
                raise RequestError("bad_row", f"The column {self._table.names[self._text]!r} is empty.")
            return self._checked(nested[self._text]) if self._text in nested else texts[self._text]
        fields = ((at, name or f"column {at + 1}") for at, name in self._fields.items() if name or texts[at])
        state = {name: nested.get(at, texts[at]) for at, name in fields}
        if not any(state.values()):
            raise RequestError("bad_row", "The row has no text.")
        return self._checked(state) if nested else state

    def _checked(self, state: Text) -> Text:
        return parse_request(self._body | {"state": state}).state

    def _gold(self, texts: list[str]) -> dict[str, Gold]:
        labels: dict[str, object] = {key: texts[at] for key, at in self._labels.items()}
        if self._tags and (at := self._labels.get(self._tags.names[0])) is not None:
            labels |= dict.fromkeys(self._tags.names) | read_tags(texts[at], self._tags)
        found = {key: read_gold(key, self._request.questions[key], label, key) for key, label in labels.items()}
        return {key: gold for key, gold in found.items() if gold}

    def _check_counting(self, seen: Mapping[str, set[str]]) -> None:
        """Refuses a score's labels if they may count from 1, since each would be read one level too high."""
        for key, numbers in seen.items():
            question = self._request.questions[key]
            if question.type == "score" and numbers and "0" not in numbers and not question.numbers:
                raise SetupError(
                    f"{self._table.header.place}: no row has level 0 of {key!r}, so its labels may count from 1 to "
                    f"{len(question.options)}, but levels count from 0. Write the levels' texts, or begin each level "
                    "in the questions with its number, as in '1 poor'."
                )
