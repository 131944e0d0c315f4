"""Makes questions of a table's label columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from schema_head.data.header import Table
from schema_head.data.labels import is_missing, listed_tags, split_tags
from schema_head.data.tables import Reading, column_values
from schema_head.protocol import MAX_OPTIONS, NOUL_WORDS, SetupError, Tags, fold
from schema_head.render.prose import words

CODE_LETTERS = 5
USUAL_SEPARATORS = ";|,"
SAMPLED_CELLS = 5000  # Of a column, to see whether it looks like tags.

Cells = Sequence[tuple[str, str]]  # The place and text of each that is not empty.


def with_questions(
    reading: Reading, tables: Sequence[Table], separator: str | None, say: Callable[[str], None]
) -> Reading:
    """Adds questions to the reading: one named after each label column, or for a column of tags a noul for each."""
    columns = {
        name: [cell for table in tables for cell in column_values(table, name)] for name in reading.label_columns
    }
    tags = _tags(columns, separator)
    plain = [name for name in columns if not (tags and name == tags.column)]
    questions = {name: _question(name, columns[name], say) for name in plain}
    labels = {name: name for name in plain}
    for tag in tags.names if tags else ():
        if tag in questions:
            raise SetupError(f"{tag!r} is both a tag and a label column. Rename the column.")
        questions[tag] = {"type": "noul", "instructions": f"Does the tag {words(tag)} apply?"}
    if tags:
        labels |= dict.fromkeys(tags.names, tags.column)
    return replace(reading, questions=questions, label_columns=labels, tags=tags)


def _tags(columns: Mapping[str, Cells], separator: str | None) -> Tags | None:
    """The tags of the column that holds lists, or else of the one in which the separator occurs."""
    lists = {name: [listed_tags(text) for _, text in cells] for name, cells in columns.items()}
    found = [name for name, own in lists.items() if any(items is not None for items in own)]
    if len(found) > 1:
        raise SetupError(f"The label columns {found} all hold lists, but a model has one column of tags.")
    if found:  # The separator is then for the tables that are written.
        used = "".join(tag for items in lists[found[0]] for tag in items or ())
        separator = separator or min(USUAL_SEPARATORS, key=used.__contains__)
    if not separator:
        return None
    found = found or [name for name, cells in columns.items() if any(separator in text for _, text in cells)]
    if len(found) != 1:
        raise SetupError(
            f"--tag-separator {separator!r} must occur in one label column, but it is in {found or 'none of them'}."
        )
    (column,) = found
    parts = ((place, tag) for place, text in columns[column] for tag in split_tags(text, separator))
    names = [name for name in _spellings(column, parts, "") if not is_missing(name)]
    if not names:
        raise SetupError(f"No row has a tag in the column {column!r}.")
    return Tags(column, separator, tuple(sorted(names)))


def _question(column: str, cells: Cells, say: Callable[[str], None]) -> dict[str, Any]:
    """A column's question: a noul if its labels spell yes and no, else a choice among their commonest spellings."""
    advice = ""
    if mark := _likely_separator({fold(text) for _, text in islice(cells, SAMPLED_CELLS)}):
        advice = f"The column {column!r} looks like tags. If a row can have several, add --tag-separator '{mark}'."
    labels = _spellings(column, cells, advice)
    if not (kept := [label for label in labels if not is_missing(label)]):
        raise SetupError(f"No row has a label in the column {column!r}.")
    if advice:
        say(f"{advice} Without that, each combination is a label of its own.")
    if {NOUL_WORDS.get(fold(label)) for label in kept} == {"true", "false"}:
        return {"type": "noul", "instructions": f"{words(column).removesuffix('?')}?"}
    if "NA" in labels and all(label.isupper() and len(label) <= CODE_LETTERS for label in kept):
        kept.append("NA")  # Beside EU and APAC, it is a region.
    return {"type": "choice", "instructions": f"What is the {words(column)}?", "criteria": dict.fromkeys(sorted(kept))}


def _spellings(column: str, cells: Iterable[tuple[str, str]], advice: str) -> list[str]:
    """The column's labels, each in its commonest spelling. The first wins a tie."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for place, label in cells:
        if label.startswith(('{"', '[{"', "[[")):
            raise SetupError(f"{place}: the column {column!r} holds nested values, and not names or lists of names.")
        spellings[fold(label)][label] += 1
        if len(spellings) > MAX_OPTIONS and sum(not is_missing(one) for one in spellings) > MAX_OPTIONS:
            raise SetupError(
                f"{place}: the column {column!r} has more than {MAX_OPTIONS} different labels, which is the "
                f"limit. {advice or 'Is it the label column?'}"
            )
    return [max(counts, key=counts.__getitem__) for counts in spellings.values()]


def _likely_separator(labels: set[str]) -> str | None:
    """The mark, if any, that splits a label into parts which all occur elsewhere. "Billing, refunds" may be a name."""
    for mark in USUAL_SEPARATORS:
        split = [set(split_tags(label, mark)) for label in labels]
        counts = Counter(part for parts in split for part in parts)
        if any(len(parts) > 1 and all(counts[part] > 1 for part in parts) for parts in split):
            return mark
    return None
