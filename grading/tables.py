"""A Markdown table's rows as words, which a model reads better than bars and dashes."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from schema_head.grading.citations import citation_marks
from schema_head.grading.markdown import Block, Items, Table, blocks, plain
from schema_head.grading.offsets import blanked
from schema_head.render.prose import closed

_COUNTING = ("#", "step")


def named_rows(table: Table) -> list[tuple[range, list[str]]]:
    """Each row's place, and its values as "Name: value". A table with no values gives its header as a row."""
    names = [plain(name) for name in table.header.cells]
    rows = [(row.span, own) for row in table.rows if (own := list(_named(names, row.cells)))]
    return rows or [(table.header.span, own) for own in [list(_named([], table.header.cells))] if own]


def without_tables(text: str) -> str:
    """The text with a sentence in place of each row of its tables."""
    for table in reversed(list(_tables(blocks(text)))):
        said = " ".join(closed(", ".join(cells)) for _, cells in named_rows(table))
        text = text[: table.header.span.start] + said + text[[table.header, *table.rows][-1].span.stop :]
    return text


def _named(names: Iterable[str], cells: Iterable[str]) -> Iterator[str]:
    for name, cell in zip_longest(names, cells, fillvalue=""):
        value = plain(blanked(cell, citation_marks(cell))) or cell
        if value.strip("-\u2013\u2014") and not (name.casefold() in _COUNTING and value.isdigit()):
            yield f"{name}: {value}" if name else value


def _tables(own: Iterable[Block]) -> Iterator[Table]:
    for block in own:
        if isinstance(block, Table):
            yield block
        elif isinstance(block, Items):
            yield from _tables(inner for item in block.items for inner in item)
