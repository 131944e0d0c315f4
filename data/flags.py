"""The flags that say how data files are read, which eval-head and train-head share."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from schema_head.protocol import SetupError


def add_data_flags(parser: argparse.ArgumentParser, *, questions: str, label_column: str) -> None:
    """The arguments are the help of the two flags whose meaning differs between the commands."""
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="CSV, TSV, xlsx, JSON, Parquet, or folders")
    add = parser.add_argument_group("tables").add_argument
    add("--questions", type=Path, metavar="FILE", help=questions)
    add("--text-column", metavar="NAME", help="the state (default: the whole row, less its gold columns)")
    add("--label-column", action="append", default=[], metavar="[QUESTION=]NAME", help=f"{label_column}; repeats")
    add("--sheet", metavar="NAME", help="of a workbook with several tables")
    add("--encoding", default="utf-8", help="of text files (default %(default)s)")


def label_columns(given: Sequence[str], questions: Mapping[str, object]) -> dict[str, str]:
    """By question id."""
    columns: dict[str, str] = {}
    for text in given:
        key = next((key for key in questions if text == key or text.startswith(f"{key}=")), None)
        if key is None and len(questions) != 1:
            raise SetupError(f"--label-column {text}: say which of {list(questions)} it labels, as QUESTION=NAME.")
        key, name = (next(iter(questions)), text) if key is None else (key, text.removeprefix(f"{key}="))
        if columns.setdefault(key, name) != name:
            raise SetupError(f"--label-column gives the question {key!r} two columns.")
    return columns
