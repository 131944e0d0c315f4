"""Reads a CSV or TSV file. Validly quoted text is one cell, and an unpaired quote spoils only its own line."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from schema_head.data.cells import Line, trimmed
from schema_head.data.text_files import read_lines
from schema_head.protocol import SetupError

MAX_CELL_CHARACTERS = 2**26  # The csv module's own limit is shorter than a long state.

_NOT_A_ROW = re.compile(r"sep=.|```\w*")  # Excel's hint of the delimiter, and the fence around pasted text.
_ID = re.compile(r"[^\s\d]*(\d{1,18})\S*")  # A number or a code, such as 7 or T-7.
_FAULT = "The quotes do not pair up. A cell that holds a quote goes inside quotes, with that quote written twice."
_AMBIGUOUS = (
    "a quote here pairs up with one further down. The lines between may be rows, or one cell of several lines. "
    "If they are rows, remove that quote. If not, save the table as CSV or xlsx."
)


def delimited_lines(path: Path, encoding: str, delimiter: str) -> Iterator[Line]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    source, number = read_lines(path, encoding), 1
    widths: Counter[int] = Counter()  # Of the rows so far.
    again: deque[str] = deque()  # Lines that were looked at, or followed a stray quote, and are still to be read.
    taken: list[str] = []
    tabs, unquoted = delimiter == "\t", False  # Many programs write tabs without quoting; a stray quote shows that.

    def take() -> str | None:
        if (text := again.popleft() if again else next(source, None)) is not None:
            taken.append(text)
        return text

    reader = csv.reader(iter(take, None), delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        place = f"{path}, line {number}"
        cells: list[str] | None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells and (len(taken) > 1 or (tabs and '"' in taken[0])):
            # The first width is mostly the header's, which bad rows may outvote.
            usual = {max(widths, key=lambda n: (widths[n], n), default=0), next((n for n in widths if n > 1), 0)}
            if not again:
                again.extend(islice(source, 1))
            rows = [text.rstrip("\r\n").split(delimiter) for text in taken if text.strip()]
            after = [text.split(delimiter)[0] for text in islice(again, 1) if text.strip()]
            if (stray := _are_rows(rows, cells, after, usual - {0, 1}, tabs=tabs)) is None and not unquoted:
                raise SetupError(f"{place}: {_AMBIGUOUS}")
            cells = cells if stray is False else None
        if cells is None:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(iter(take, None), delimiter=delimiter, strict=True, skipinitialspace=True)
            cells, unquoted = taken[0].rstrip("\r\n").split("\t") if tabs else None, True
        if cells is None:
            yield Line(number, place, (), _FAULT, taken[0].rstrip("\r\n"))
        elif (kept := trimmed(cells)) and not _NOT_A_ROW.fullmatch(delimiter.join(cells)):
            widths[len(cells)] += 1
            yield Line(number, place, kept)
        number += len(taken)
        taken.clear()


def _are_rows(
    rows: list[list[str]], cells: list[str], after: list[str], widths: set[int], *, tabs: bool
) -> bool | None:
    """Whether two stray quotes have joined separate `rows` into the one row `cells`. None if that is ambiguous.

    `after` is the first cell of the next line, if there is one, and `widths` are those of the table's rows.
    """
    if not rows or len(cells) == sum(map(len, rows)) or not any(all(len(row) >= n for row in rows) for n in widths):
        return False
    if len(rows) > 1 and _count_on([*(row[0] for row in rows), *after]):
        return True
    if not any(all(len(row) == n for row in rows) for n in widths):
        return False
    if len(cells) != len(rows[0]):
        return True
    if not tabs or (after and _count_on([cells[0], *after])):
        return False
    # Tabs are as often unquoted as not. But a column that would mix numbers and words is no column.
    beside = (column for column, cell in zip(zip(*rows, strict=True), cells, strict=True) if "\t" not in cell)
    mixed = any(len({bool(_ID.fullmatch(text)) for text in column if text}) > 1 for column in beside)
    return False if mixed else None


def _count_on(ids: list[str]) -> bool:
    numbers = [int(match[1]) for text in ids if (match := _ID.fullmatch(text))]
    return len(numbers) == len(ids) and all(second == first + 1 for first, second in pairwise(numbers))
