"""Finds a table in a file: its delimiter or sheet, and its header among any title rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from schema_head.data.grids import Grid, Line, cell_text, grids
from schema_head.data.text_files import check_decoded
from schema_head.protocol import RequestError, SetupError, fold

SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Table:
    grid: Grid
    header: Line

    @cached_property
    def names(self) -> list[str]:
        return [cell_text(cell).strip() for cell in self.header.cells]

    @property
    def titled(self) -> bool:
        """Whether there is anything above the header."""
        return next(self.grid.lines()) != self.header

    def lines(self) -> Iterator[Line]:
        return (line for line in self.grid.lines() if line.number > self.header.number)

    def column(self, name: str) -> int | None:
        found = [index for index, own in enumerate(self.names) if own == name] or [
            index for index, own in enumerate(self.names) if fold(own) == fold(name)
        ]
        if len(found) > 1:
            raise SetupError(f"{self.header.place}: {len(found)} columns are called {name!r}. Rename all but one.")
        return found[0] if found else None


def find_table(path: Path, encoding: str, sheet: str | None, needed: Sequence[str], hoped: Sequence[str]) -> Table:
    """`needed` columns must be in the header. `hoped` ones help to find it."""
    wanted = {fold(name) for name in (*needed, *hoped)}
    candidates = []
    for grid in grids(path, encoding, sheet):
        if sample := [line for line in islice(grid.lines(), SAMPLE_ROWS) if line.cells]:
            header = _header(sample, wanted, required=bool(needed))
            # A wrong delimiter gives one column, or rows of uneven width.
            even = sum(len(line.cells) == len(header.cells) for line in sample)
            candidates.append(((_hits(header, wanted), even * (len(header.cells) > 1), even), Table(grid, header)))
    if not candidates:
        raise SetupError(f"{path} has no rows.")
    (hits, _, _), table = max(candidates, key=lambda candidate: candidate[0])
    place = table.header.place
    try:
        check_decoded("".join(table.names))
    except RequestError as error:
        raise SetupError(f"{place}: {error}") from None
    for name in needed:
        if table.column(name) is None:
            raise SetupError(f"{place}: there is no column {name!r}. The header has {table.names}.")
    if len(rivals := [other.grid.sheet for fit, other in candidates if other.grid.sheet and fit[0] == hits]) > 1:
        raise SetupError(f"{path} has a table in each of the sheets {rivals}. Choose one with --sheet.")
    if table.titled and not hits:
        raise SetupError(
            f"{place} may be the header, under a title, or a row of data. Name a column with --text-column, "
            "or remove what is above the header."
        )
    return table


def _hits(line: Line, wanted: set[str]) -> int:
    return len(wanted & {fold(cell_text(cell)) for cell in line.cells})


def _header(sample: Sequence[Line], wanted: set[str], *, required: bool) -> Line:
    """The row with the most of the wanted names. Failing that, the first that is as wide as most rows are."""
    widths = Counter(len(line.cells) for line in sample)
    usual = max(widths, key=lambda width: (widths[width], width))
    first_wide = next(line for line in sample if len(line.cells) >= usual)
    # Further down, a name that the header need not hold is more likely a value.
    searched = sample if required else sample[: sample.index(first_wide) + 2]
    best = max(searched, key=lambda line: (_hits(line, wanted), len(line.cells) >= usual))
    return best if _hits(best, wanted) else first_wide
