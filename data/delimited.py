"""The lines of a CSV or TSV file. A stray quote costs its own line at most, and never takes others with it."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

from schema_head.data.cells import Line, trimmed
from schema_head.data.text_files import read_lines

MAX_CELL_CHARACTERS = 2**26  # The csv module's own limit is shorter than a long state.

_NOT_A_ROW = re.compile(r"sep=.|```\w*")  # Excel's hint of the delimiter, and the fence around pasted text.
_FAULT = "The quotes do not pair up. A cell that holds a quote goes inside quotes, with that quote written twice."


def delimited_lines(path: Path, encoding: str, delimiter: str) -> Iterator[Line]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    source, number = read_lines(path, encoding), 1
    widths: Counter[int] = Counter()  # Of the rows so far.
    again: deque[str] = deque()  # What followed a stray quote, to be read anew.
    taken: list[str] = []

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
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        first = next((width for width in widths if width > 1), 0)  # Mostly the header's, which bad rows may outvote.
        if cells is None or any(_swallowed(taken, cells, delimiter, width) for width in {usual, first}):
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(iter(take, None), delimiter=delimiter, strict=True, skipinitialspace=True)
            # Many programs write tabs without any quoting, so there the quotes are part of the text.
            cells = taken[0].rstrip("\r\n").split("\t") if delimiter == "\t" else None
        if cells is None:
            yield Line(number, place, (), _FAULT, taken[0].rstrip("\r\n"))
        elif (kept := trimmed(cells)) and not _NOT_A_ROW.fullmatch(delimiter.join(cells)):
            widths[len(cells)] += 1
            yield Line(number, place, kept)
        number += len(taken)
        taken.clear()


def _swallowed(texts: list[str], cells: list[str], delimiter: str, width: int) -> bool:
    """Whether two stray quotes have paired up, and made one cell of what are whole rows, or a row's cells."""
    if width < 2 or (len(texts) == 1 and (delimiter != "\t" or len(cells) >= width)):
        return False
    if delimiter == "\t":
        return all(text.count("\t") == width - 1 for text in texts if text.strip())
    return all(_is_row(text, re.escape(delimiter), width) for text in texts if text.strip())


def _is_row(text: str, mark: str, width: int) -> bool:
    """In prose a space follows the mark, or it parts thousands. A doubled quote shows a program that quotes rightly."""
    runs = re.findall(rf"(?:{mark}(?!\s|$|(?<=\d,)\d{{3}}\b))+", text)
    return '""' not in text and len(runs) <= width - 1 <= sum(map(len, runs))
