"""Reads the file that `serve-head --log-answers` writes. Given questions, it is a table of the callers' states."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from schema_head.data.cells import Grid, Line, trimmed
from schema_head.data.header import Table
from schema_head.data.objects import STATE, Item, json_items
from schema_head.data.text_files import kind_of, read_lines
from schema_head.protocol import RequestError, SetupError

MARK, FORMAT_VERSION = "schema_head_log", 1  # Each line has them.

_KEPT = ("id", "time")
_MARKED = re.compile(rf'[{{,]\s*"{MARK}"\s*:\s*(\d+)')
_FIRST_LINES = 3  # Among which the mark is sought. A kill may have spoilt one.


def is_log(path: Path) -> bool:
    if kind_of(path) != ".jsonl":
        return False
    found = None
    with suppress(SetupError):  # It may be a file of the user's own, in another encoding. Its reader names any fault.
        found = next(filter(None, map(_MARKED.search, islice(read_lines(path, "utf-8"), _FIRST_LINES))), None)
    if found and int(found[1]) > FORMAT_VERSION:
        raise SetupError(f"{path} is a log of a later release. Upgrade Schema Head.")
    return bool(found)


class Log:
    """A log as far as it went when it was opened. A server may go on writing, and a run reads its rows many times."""

    def __init__(self, path: Path) -> None:
        self.path, self._lines = path, sum(1 for _ in read_lines(path, "utf-8"))

    def items(self) -> Iterator[Item]:
        return takewhile(lambda item: item.number <= self._lines, json_items(self.path, "utf-8"))


def log_table(log: Log, text_columns: Sequence[str], gold_columns: Sequence[str]) -> Table:
    """The log in the columns of the user's other tables: the state under `text_columns`, and labels left blank."""
    texts = tuple(text_columns) or (STATE,)
    kept = tuple(name for name in _KEPT if name not in (*texts, *gold_columns))
    header = Line(0, str(log.path), (*kept, *texts, *gold_columns))

    def lines() -> Iterator[Line]:
        yield header
        yield from map(partial(_line, kept, texts), log.items())

    return Table(Grid(lines, named=True), header)


def _line(kept: Sequence[str], texts: Sequence[str], item: Item) -> Line:
    def bad(fault: str) -> Line:
        return Line(item.number, item.place, (), fault, item.raw)

    if isinstance(row := item.value, RequestError):
        return bad(row.message)
    if row.get("images") or row.get("assets"):
        return bad("The request has images, which a table cannot hold.")
    fields = {texts[0]: row.get(STATE)} if len(texts) == 1 else row.get(STATE)
    if not (isinstance(fields, dict) and fields.keys() <= set(texts)):
        return bad(f"The state is not an object of the fields {list(texts)}.")
    return Line(item.number, item.place, trimmed([*map(row.get, kept), *map(fields.get, texts)]))
