"""The input tables in memory, with the labels of filled-in review lists merged into their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from schema_head.data.cells import Cell, Line, cell_text, trimmed
from schema_head.data.header import Table
from schema_head.data.inputs import DataFile
from schema_head.data.outputs import unused_name
from schema_head.data.tables import text_columns
from schema_head.data.writers import unescaped
from schema_head.model.trained_states import state_hash
from schema_head.protocol import SetupError

# In a review list, it names each row by its text. So the input may be sorted, renamed or added to between rounds.
ROW_COLUMN = "schema_head_row"


@dataclass(frozen=True)
class Sheet:
    table: Table
    lines: dict[str, Line]  # By the name that a review list gives them.

    def cells(self, row: str) -> dict[str, Cell]:
        """A row's cells by column name. A column whose name is blank or taken is given one."""
        names: list[str] = []
        for number, name in enumerate(self.table.names, 1):
            names.append(unused_name(name or f"column {number}", names))
        return dict(zip_longest(names, self.lines[row].cells))


@dataclass(frozen=True)
class _Review:
    place: str
    labels: dict[str, Cell]  # By column.


def read_sheets(files: Iterable[DataFile]) -> list[Sheet]:
    """Reads the tables, and merges review lists' labels into the rows that they name. The later label wins."""
    reviews: dict[str, list[_Review]] = defaultdict(list)
    seen: Counter[str] = Counter()
    sheets = []
    for file in files:
        table, lines = file.table, {}
        gold = {name: table.column(name) for name in file.reading.gold_columns}
        named, texts = table.column(ROW_COLUMN), text_columns(file.path, table, file.reading.text_columns)
        read = sorted(texts) or [at for at in range(len(table.names)) if at not in gold.values()]
        for line in table.lines():
            # A row that is too wide stays, to be reported with the other bad rows.
            if (row := _text(line, named)) and len(line.cells) <= len(table.names):
                labels = {name: line.cells[at] for name, at in gold.items() if at is not None and _text(line, at)}
                reviews[row].append(_Review(line.place, labels))
            else:
                seen[digest := state_hash([_text(line, at) for at in read])] += 1
                lines[f"row-{digest}-{seen[digest]}"] = line
        sheets.append(Sheet(table, lines))
    sheets = [_merged(sheet, {row: reviews.pop(row) for row in sheet.lines if row in reviews}) for sheet in sheets]
    for first, *_ in reviews.values():
        raise SetupError(
            f"{first.place}: this row of a review list is in none of the other inputs. Give the table that it came "
            "from too, with the same text and --text-column."
        )
    return sheets


def _text(line: Line, at: int | None) -> str:
    return cell_text(line.cells[at]).strip() if at is not None and at < len(line.cells) else ""


def _merged(sheet: Sheet, reviews: dict[str, list[_Review]]) -> Sheet:
    table, lines = sheet.table, dict(sheet.lines)
    for row, own in reviews.items():
        for review in filter(lambda review: review.labels, own):
            cells: Sequence[Cell] = lines[row].cells
            for name, cell in review.labels.items():
                if (at := table.column(name)) is None:
                    at = len(table.names)
                    table = replace(table, header=replace(table.header, cells=(*table.header.cells, name)))
                cells = [*cells[:at], *[None] * (at - len(cells)), unescaped(cell), *cells[at + 1 :]]
            lines[row] = replace(lines[row], cells=trimmed(cells), place=review.place)
    return Sheet(replace(table, grid=replace(table.grid, lines=lambda: iter(lines.values()))), lines)
