"""The progress display of the long-running commands."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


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
