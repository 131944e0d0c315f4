"""The flags that say how data files are read, which eval-head and train-head share."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from schema_head.protocol import SetupError, Tags

TAG_COLUMN = "tags"  # Where no flag or model names one.


def add_data_flags(parser: argparse.ArgumentParser, *, questions: str, label_column: str) -> None:
    """The arguments are the help of the two flags whose meaning differs between the commands."""
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="CSV, TSV, xlsx, JSON, Parquet, or folders")
    add = parser.add_argument_group("tables").add_argument
    add("--questions", type=Path, metavar="FILE", help=questions)
    add("--text-column", metavar="NAME", help="the state (default: the whole row, less its gold columns)")
    add("--label-column", action="append", default=[], metavar="[QUESTION=]NAME", help=f"{label_column}; repeats")
    add("--tag-separator", type=_separator, metavar="MARK", help="a label column holds several tags, with this between")
    add("--sheet", metavar="NAME", help="of a workbook with several tables")
    add("--encoding", default="utf-8", help="of text files (default %(default)s)")


def _separator(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty; in a shell, quote it, as in ';'")
    return text


def gold_columns(
    given: Sequence[str], questions: Mapping[str, Any], separator: str | None, own: Tags | None = None
) -> tuple[dict[str, str], Tags | None]:
    """From the --label-column flags: the columns by question id, and the tags. `own` are those of the model."""
    if not (separator := separator or (own.separator if own else None)):
        return _by_question(given, questions), None
    loose = [text for text in given if _question_in(text, questions) is None]
    if len(loose) > 1:
        raise SetupError(f"Only one of the columns {loose} can hold the tags. Give the others as QUESTION=NAME.")
    columns = _by_question([text for text in given if text not in loose], questions)
    nouls = tuple(key for key, question in questions.items() if question["type"] == "noul" and key not in columns)
    if not nouls:
        raise SetupError("--tag-separator needs a noul for each tag, and the questions have none.")
    tags = own or Tags(TAG_COLUMN, separator, nouls)
    tags = replace(tags, column=loose[0] if loose else tags.column, separator=separator)
    return columns | dict.fromkeys(tags.names if loose else (), tags.column), tags


def _question_in(text: str, questions: Mapping[str, object]) -> str | None:
    return next((key for key in questions if text == key or text.startswith(f"{key}=")), None)


def _by_question(given: Sequence[str], questions: Mapping[str, object]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for text in given:
        if (key := _question_in(text, questions)) is None and len(questions) != 1:
            raise SetupError(f"--label-column {text}: say which of {list(questions)} it labels, as QUESTION=NAME.")
        key, name = (next(iter(questions)), text) if key is None else (key, text.removeprefix(f"{key}="))
        if columns.setdefault(key, name) != name:
            raise SetupError(f"--label-column gives the question {key!r} two columns.")
    return columns
