"""The labelled records to train on, read as eval-head reads them, and checked as a whole."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from schema_head.data.flags import label_columns
from schema_head.data.inputs import all_rows, find_files
from schema_head.data.records import BadRow, Record
from schema_head.data.tables import Reading
from schema_head.protocol import SetupError
from schema_head.render.known import Known
from schema_head.training.columns import derive_question

LISTED_ROWS = 5


@dataclass(frozen=True)
class Data:
    records: list[Record]
    questions: dict[str, Known]  # Those with labels, if every record asks the same. Else empty.


def targets(record: Record) -> dict[str, dict[str, float]]:
    """For each labelled question, the probabilities to learn, by option."""
    return {key: {gold.name: 1.0} for key, gold in record.gold.items()} | record.soft


def read_data(
    paths: Sequence[Path], reading: Reading, columns: Sequence[str], output: Path, say: Callable[[str], None]
) -> Data:
    """`columns` are the --label-column flags. Without questions in `reading`, each gives a question of its name."""
    if reading.questions:
        reading = dataclasses.replace(reading, label_columns=label_columns(columns, reading.questions))
    else:
        reading = dataclasses.replace(reading, label_columns={name: name for name in columns})
        if tables := [file for file in find_files(paths, reading, output) if file.is_table]:
            if not columns:
                raise SetupError(f"{tables[0].path} is a table. Name its labels with --label-column or --questions.")
            reading = dataclasses.replace(reading, questions={name: derive_question(tables, name) for name in columns})
    files = find_files(paths, reading, output)
    for file in files:
        for notice in file.notices():
            say(notice)

    records, faults, unlabelled = [], [], []
    for row in all_rows(files):
        if isinstance(row, BadRow):
            faults.append(str(row))
        elif not targets(row):
            unlabelled.append(row.place)
        else:
            records.append(row)
    if faults:
        more = [f"{len(faults) - LISTED_ROWS} more rows cannot be used."] * (len(faults) > LISTED_ROWS)
        raise SetupError("\n".join(faults[:LISTED_ROWS] + more))
    if not records:
        raise SetupError("No row has a label." if unlabelled else "The data has no rows.")
    if unlabelled:
        total, places = len(records) + len(unlabelled), "; ".join(unlabelled[:LISTED_ROWS])
        places += "; ..." * (len(unlabelled) > LISTED_ROWS)
        say(f"{len(unlabelled)} of the {total} rows have no label (blank, or N/A), and are left out: {places}")

    questions = _shared_questions(records)
    for key in reading.questions:
        if blank := sum(key in record.request.questions and key not in targets(record) for record in records):
            say(f"{blank} of the {len(records)} rows have no label for {key!r}, and teach only the other questions.")
    _check_classes(records, questions)
    return Data(records, questions)


def _shared_questions(records: Sequence[Record]) -> dict[str, Known]:
    asked = records[0].request.questions
    if any(record.request.questions != asked for record in records):
        return {}
    seen: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for key, shares in targets(record).items():
            seen[key] |= {name for name, share in shares.items() if share}
    return {
        key: Known(question=question, unseen=[name for name in question.options if name not in seen[key]])
        for key, question in asked.items()
        if key in seen
    }


def _check_classes(records: Sequence[Record], questions: Mapping[str, Known]) -> None:
    used = {f"of {key!r}": set(known.question.options) - set(known.unseen) for key, known in questions.items()}
    overall = {name for record in records for shares in targets(record).values() for name in shares if shares[name]}
    for whose, names in (used or {"in the data": overall}).items():
        if len(names) == 1:
            raise SetupError(f"Every label {whose} is {names.pop()!r}. Training needs rows of at least two classes.")
