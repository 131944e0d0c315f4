"""Prints summaries and progress. Names and messages come from the user's files, so they are printed as text only."""

import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from schema_head.evaluation.summaries import Summary


def printable(text: str) -> str:
    """Escapes control characters, and those that the terminal's encoding lacks."""
    text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str) -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show(summaries: Iterable[Summary]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for summary in summaries:
        columns = [Column(name, justify="right" if name else "left", overflow="fold") for name in summary.header]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in summary.rows:
            table.add_row(*map(printable, row))
        console.print(f"\n{summary.title}", style="bold")
        if summary.rows:
            console.print(table)
        for note in summary.notes:
            console.print(printable(note))


def progress_bars() -> Progress:
    """Bars on standard error. Whatever is printed through their console is plain text, never markup."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
        refresh_per_second=1,  # Drawing takes the interpreter lock from the work.
        speed_estimate_period=120,
    )
