"""The commands' parser, and the flags that say how data files are read, which eval-head and train-head share."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from schema_head.protocol import SetupError, Tags

TAG_COLUMN = "tags"  # Where no flag or model names one.
COLUMN_FLAG: dict[str, Any] = {
    "action": "append",
    "default": [],
    "metavar": "FIELD=NAME",
    "help": "the column that holds a field of the grader's; repeats",
}


class Parser(argparse.ArgumentParser):
    """A parser that refuses a second value for a flag that takes one. argparse itself would keep only the last."""

    def __init__(self, description: str | None) -> None:
        super().__init__(description=description, allow_abbrev=False)
        self.register("action", None, _Once)


class _Once(argparse.Action):
    _given_in: argparse.Namespace | None = None

    def __call__(self, parser: object, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self._given_in is namespace and value != getattr(namespace, self.dest):
            raise argparse.ArgumentError(self, "it is given twice, but takes one value")
        self._given_in = namespace
        setattr(namespace, self.dest, value)


class _TextColumn(argparse.Action):
    """Collects --text-column as `Reading` takes it: one name as a string, and several as a tuple."""

    def __call__(self, parser: object, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        names = column_names(getattr(namespace, self.dest))
        if value not in names:
            setattr(namespace, self.dest, (*names, value) if names else value)


def add_data_flags(
    parser: argparse.ArgumentParser, *, questions: str, label_column: str, path: Callable[[str], object] = Path
) -> None:
    """Adds DATA and the table flags. `questions` and `label_column` are the help that differs between the commands."""
    parser.add_argument("data", nargs="+", type=path, metavar="DATA", help="CSV, TSV, xlsx, JSON, Parquet, or folders")
    add = parser.add_argument_group("tables").add_argument
    add("--questions", type=Path, metavar="FILE", help=questions)
    text = "the state; repeats (default: a trained model's own, or the whole row less its gold columns)"
    add("--text-column", action=_TextColumn, metavar="NAME", help=text)
    add("--label-column", action="append", default=[], metavar="[QUESTION=]NAME", help=f"{label_column}; repeats")
    add("--tag-separator", type=_separator, metavar="MARK", help="a label column holds several tags, with this between")
    add("--sheet", metavar="NAME", help="of a workbook with several tables")
    add("--encoding", default="utf-8", help="of text files (default %(default)s)")


def column_names(text_column: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (text_column,) if isinstance(text_column, str) else text_column or ()


def _separator(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty; in a shell, quote it, as in ';'")
    return text


def gold_columns(
    given: Sequence[str], questions: Mapping[str, Any], separator: str | None, own: Tags | None = None
) -> tuple[dict[str, str], Tags | None]:
    """Turns the --label-column flags into a column for each question id, and the tags. `own` are the model's tags."""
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
            advice = f"say which of {list(questions)} it labels, as QUESTION=NAME, or for tags add --tag-separator"
            raise SetupError(f"--label-column {text}: {advice}.")
        key, name = (next(iter(questions)), text) if key is None else (key, text.removeprefix(f"{key}="))
        if columns.setdefault(key, name) != name:
            raise SetupError(f"--label-column gives the question {key!r} two columns.")
    return columns
