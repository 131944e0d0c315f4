"""The records to train on, read as eval-head reads them, and checked as a whole."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from schema_head.data.flags import gold_columns
from schema_head.data.inputs import find_files
from schema_head.data.records import BadRow, Record
from schema_head.data.tables import Reading, TableRows
from schema_head.evaluation.grading import Grading
from schema_head.protocol import SetupError
from schema_head.render.known import Known
from schema_head.training.columns import with_questions
from schema_head.training.sheets import Sheet, read_sheets

LISTED_ROWS = 5


@dataclass(frozen=True)
class TableRow:
    record: Record  # With the user's own labels, and never a teacher's.
    sheet: Sheet
    name: str  # Among the sheet's lines.


@dataclass(frozen=True)
class Data:
    records: list[Record]  # Those with a label.
    unlabelled: list[Record]
    rows: list[TableRow]  # Those of either kind that came from tables.
    reading: Reading

    @cached_property
    def fixed(self) -> bool:
        """Whether every labelled record has the same questions."""
        first, *rest = self.records or self.unlabelled
        return all(record.request.questions == first.request.questions for record in rest)

    @cached_property
    def questions(self) -> dict[str, Known]:
        """The questions that have labels. Empty if the questions vary between records."""
        if not (self.records and self.fixed):
            return {}
        seen: dict[str, set[str]] = defaultdict(set)
        for record in self.records:
            for key, shares in targets(record).items():
                seen[key] |= {name for name, share in shares.items() if share}
        return {
            key: Known(question=question, unseen=[name for name in question.options if name not in seen[key]])
            for key, question in self.records[0].request.questions.items()
            if key in seen
        }


def targets(record: Record) -> dict[str, dict[str, float]]:
    """For each labelled question, the probabilities to learn, by option."""
    return {key: {gold.name: 1.0} for key, gold in record.gold.items()} | record.soft


def read_data(
    paths: Sequence[Path],
    reading: Reading,
    columns: Sequence[str],
    output: Path,
    say: Callable[[str], None],
    separator: str | None = None,
) -> Data:
    """Reads and checks every row. If `reading` has no questions, they are made from the --label-column `columns`."""
    if reading.questions:
        labels, tags = gold_columns(columns, reading.questions, separator)
        reading = replace(reading, label_columns=labels, tags=tags)
    else:
        reading = replace(reading, label_columns={name: name for name in columns})
    files = find_files(paths, reading, output)
    tables = [file for file in files if file.is_table]
    if tables and not (reading.questions or columns):
        raise SetupError(f"{tables[0].path} is a table. Name its labels with --label-column or --questions.")
    sheets = read_sheets(tables)
    if tables and not reading.questions:
        reading = with_questions(reading, [sheet.table for sheet in sheets], separator, say)
    for file in files:
        for notice in file.notices():
            say(notice)

    data, faults, unusable, remaining = Data([], [], [], reading), [], [], iter(sheets)
    for file in files:
        if file.is_table:
            sheet = next(remaining)
            rows = list(TableRows(file.path, sheet.table, reading, file.suite))
            named = zip(rows, sheet.lines, strict=True)
            data.rows.extend(TableRow(row, sheet, name) for row, name in named if isinstance(row, Record))
        else:
            rows = list(replace(file, reading=reading).rows())
        for row in rows:
            if isinstance(row, BadRow) and file.log and row.code != "bad_label":  # Its owner cannot mend a caller.
                unusable.append(str(row))
            elif isinstance(row, BadRow):
                faults.append(str(row))
            else:
                (data.records if row.gold or row.soft else data.unlabelled).append(row)
    if faults:
        more = [f"{len(faults) - LISTED_ROWS} more rows cannot be used."] * (len(faults) > LISTED_ROWS)
        raise SetupError("\n".join(faults[:LISTED_ROWS] + more))
    if unusable:
        say(f"{len(unusable)} logged requests cannot be used, and are left out. The first: {unusable[0]}")
    if not (data.records or data.unlabelled):
        raise SetupError("The data has no rows.")
    for line in _missing_labels(data):
        say(line)
    return data


def _missing_labels(data: Data) -> Iterator[str]:
    records, unlabelled, tags = data.records, data.unlabelled, data.reading.tags
    if records and unlabelled:
        places = "; ".join(record.place for record in unlabelled[:LISTED_ROWS])
        places += "; ..." * (len(unlabelled) > LISTED_ROWS)
        yield f"{len(unlabelled)} of the {len(records) + len(unlabelled)} rows have no label (blank, or N/A): {places}"
    first_of_column = {data.reading.gold_column(key): key for key in reversed(list(data.reading.questions))}
    for column, key in reversed(first_of_column.items()):
        lacking = (key in one.request.questions and key not in one.gold and key not in one.soft for one in records)
        if blank := sum(lacking):
            yield f"{blank} of the {len(records)} labelled rows have no label for {column!r}."
        if tags and records and column == tags.column and (blank or unlabelled):
            yield f"A blank in {column!r} means that the row is not labelled yet. If no tag applies, write none."


def check_rows(grading: Grading, data: Data) -> None:
    """Refuses data whose labelled rows the grader cannot all read."""
    ((name, grader),) = grading.graders.items()
    if not data.records:
        raise SetupError(f"No row has a label in a column {grader.key!r}. If it has another name, give --label-column.")
    for record in data.records:
        grading.fields.see(record.request.state)
    grading.fields.check()
    for record in data.records:
        if field := grader.lacks(grading.row(grader, record.request.state)):
            raise SetupError(f"{record.place}: the row has a label, but no {field}, which {name} needs.")


def check_labels(data: Data) -> None:
    if not data.records:
        raise SetupError("No row has a label. Label some, or have a model do it with --teacher.")
    tags = data.reading.tags.names if data.reading.tags else ()
    used: Mapping[str, set[str]] = {
        f"of {key!r}": set(known.question.options) - set(known.unseen)
        for key, known in data.questions.items()
        if key not in tags  # One tag may well be on every row, or on none.
    }
    overall = {name for one in data.records for shares in targets(one).values() for name in shares if shares[name]}
    for whose, names in (used or {"in the data": overall}).items():
        if len(names) == 1:
            raise SetupError(f"Every label {whose} is {names.pop()!r}. Training needs rows of at least two classes.")
