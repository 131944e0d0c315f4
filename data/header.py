"""Finds a table in a file: its delimiter or sheet, and its header among any title rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from schema_head.data.cells import Grid, Line, cell_text
from schema_head.data.grids import grids
from schema_head.protocol import SetupError, fold

SAMPLE_ROWS = 50
SENTENCE_WORDS = 4
TITLE_ROWS = 5  # At most.


@dataclass(frozen=True)
class Table:
    grid: Grid
    header: Line
    unread: tuple[str, ...] = ()  # A workbook's other sheets that are not empty.

    @cached_property
    def names(self) -> list[str]:
        return [cell_text(cell).strip() for cell in self.header.cells]

    @cached_property
    def above(self) -> list[Line]:
        """The lines before the header."""
        return list(takewhile(lambda line: line.number < self.header.number, self.grid.lines()))

    @cached_property
    def _lowered(self) -> list[str]:
        return _lowered(self.header)

    def lines(self) -> Iterator[Line]:
        return (line for line in self.grid.lines() if line.number > self.header.number)

    def repeats_header(self, line: Line) -> bool:
        """Whether the line is the header again. Another table's header stops the run, as its columns differ."""
        if len(shared := set(filter(None, self._lowered)).intersection(cells := _lowered(line))) < 2:
            return False
        if cells == self._lowered:
            return True
        if not self.grid.named and 2 * len(shared) > min(len(filled(self.header)), len(filled(line))):
            raise _two_headers(*sorted((self.header, line), key=lambda one: one.number))
        return False

    def column(self, name: str) -> int | None:
        found = [index for index, own in enumerate(self.names) if own == name] or [
            index for index, own in enumerate(self.names) if fold(own) == fold(name)
        ]
        if len(found) > 1:
            raise SetupError(f"{self.header.place}: {len(found)} columns are called {name!r}. Rename all but one.")
        return found[0] if found else None


def find_table(path: Path, encoding: str, sheet: str | None, needed: Sequence[str], hoped: Sequence[str]) -> Table:
    """Finds the file's table. Its header must have the `needed` columns, and the `hoped` ones help to find it."""
    wanted = {fold(name) for name in (*needed, *hoped)}
    candidates = []
    for grid in grids(path, encoding, sheet):
        if sample := [line for line in islice(grid.lines(), SAMPLE_ROWS) if line.cells]:
            header = sample[0] if grid.named else _header(sample, wanted, required=bool(needed))
            # A wrong delimiter gives one column, or rows of uneven width.
            even = sum(len(line.cells) == len(header.cells) for line in sample)
            candidates.append(((_hits(header, wanted), even * (len(header.cells) > 1), even), Table(grid, header)))
    if not candidates:
        raise SetupError(f"{path} has no rows.")
    (hits, _, _), table = max(candidates, key=lambda candidate: candidate[0])
    place = table.header.place
    for name in needed:
        if table.column(name) is None:
            _refuse_lower_header(table, set(map(fold, needed)), len(set(map(fold, needed))))
            raise SetupError(f"{place}: there is no column {name!r}. The header has {table.names}.")
    others = [(fit[0], other) for fit, other in candidates if other.grid.sheet and other is not table]
    names = set(map(fold, table.names)) - {""}
    if any(own == hits or own or names.intersection(map(fold, other.names)) for own, other in others):
        sheets = [other.grid.sheet for _, other in candidates]
        raise SetupError(f"{path} has more than one table, in the sheets {sheets}. Choose one with --sheet.")
    if not hits:
        for _, candidate in candidates:
            _refuse_lower_header(candidate, wanted, 2, SAMPLE_ROWS)
    if not (hits or table.grid.named or table.above) and (sentence := _data_as_header(table)):
        raise SetupError(
            f"{place} seems to be a row of data, since a column's name would be {sentence!r}. Add a header above it, "
            "or if it is the header, name a column with --text-column."
        )
    if table.above and not hits:
        raise SetupError(
            f"{place} may be the header, under a title, or a row of data. Name a column with --text-column, "
            "or remove what is above the header."
        )
    if table.above:
        _check_title(table)
    return replace(table, unread=tuple(str(other.grid.sheet) for _, other in others))


def filled(line: Line) -> list[str]:
    """The texts of the cells that are not empty, or the whole of a line that has a fault."""
    return [text for cell in line.cells or [line.raw] if (text := cell_text(cell).strip())]


def _lowered(line: Line) -> list[str]:
    return [cell.strip().lower() if isinstance(cell, str) else cell_text(cell) for cell in line.cells]


def _check_title(table: Table) -> None:
    """Refuses lines above the header that may be rows.

    A title is a few lines with two of these marks: one cell each, fewer cells than the header, an empty row below.
    """
    above, header = table.above, table.header
    for line in filter(table.repeats_header, above):
        raise _two_headers(line, header)
    widest = max(len(filled(line)) for line in above)
    apart = header.number > above[-1].number + 1 + "".join(filled(above[-1])).count("\n") * (not table.grid.sheet)
    if len(above) > TITLE_ROWS or sum([widest == 1, widest < len(filled(header)), apart]) < 2:
        raise _rows_above(header)


def _refuse_lower_header(table: Table, wanted: set[str], hits: int, rows: int | None = None) -> None:
    """Refuses a table whose real header seems to be further down: one of the next `rows` has `hits` wanted names."""
    if not table.grid.named:
        for line in islice(table.lines(), rows):
            if _hits(line, wanted) >= hits:
                raise _rows_above(line)


def _rows_above(header: Line) -> SetupError:
    return SetupError(
        f"{header.place} seems to be the header, but what is above it may be rows of data. Move the header to the "
        "top, or delete the lines above it."
    )


def _two_headers(first: Line, second: Line) -> SetupError:
    return SetupError(
        f"{first.place} is a header, {filled(first)}, and {second.place.rpartition(', ')[2]} is another, "
        f"{filled(second)}. Put each table in a file of its own, or all rows under one header."
    )


def _data_as_header(table: Table) -> str | None:
    """A column name that is a sentence, and so probably data. None for a survey, whose questions are its names."""
    rows = [[cell_text(cell).strip() for cell in line.cells] for line in islice(table.lines(), SAMPLE_ROWS)]
    recurs = any(name and name == text for row in rows for name, text in zip(table.names, row, strict=False))
    if len(table.names) > 1 and not recurs and not any(name.isdigit() for name in table.names):
        return None
    return next((n for n in table.names if len(n.split()) >= SENTENCE_WORDS or n.endswith((".", "!"))), None)


def _hits(line: Line, wanted: set[str]) -> int:
    return len(wanted & {fold(cell_text(cell)) for cell in line.cells})


def _header(sample: Sequence[Line], wanted: set[str], *, required: bool) -> Line:
    """Picks the header: the row with the most wanted names, or else the first that is as wide as most rows."""
    widths = Counter(len(line.cells) for line in sample)
    usual = max(widths, key=lambda width: (widths[width], width))
    first_wide = next(line for line in sample if len(line.cells) >= usual)
    # Further down, a name that the header need not hold is more likely a value.
    searched = sample if required else sample[: sample.index(first_wide) + 2]
    best = max(searched, key=lambda line: (_hits(line, wanted), len(line.cells) >= usual))
    return best if _hits(best, wanted) else first_wide
