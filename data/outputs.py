"""Files that appear whole or not at all, and folders that one run writes at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from schema_head.protocol import SetupError

RUN_FILE = "run.json"  # It marks a folder that eval-head wrote.
MANIFEST_FILE = "model.json"  # And this one a model, whose review lists are not data.


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns an OSError into a SetupError that names `path`, since a full disk's own error names no file."""
    try:
        yield
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror or error}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields the path to write, which takes the place of `path` on success."""
    if path.suffix == ".partial":  # An outer call will put it in place, and name it in any error.
        yield path
        return
    partial = path.with_name(f".{path.name}.partial")
    try:
        with writing(path):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(lock_file: Path) -> Iterator[None]:
    """Makes the file's folder, and keeps other runs out of it."""
    from filelock import FileLock, Timeout  # Late, since a pipe needs none and should start at once.

    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise SetupError(f"Another run is writing to {lock_file.parent}.") from None
    except OSError as error:
        raise SetupError(f"{lock_file.parent} cannot be written: {error.strerror}.") from None
    with lock:
        yield


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def unused_name(name: str, taken: Iterable[str]) -> str:
    """The name, numbered if it is taken. Case does not count, as on many file systems and in spreadsheets."""
    folded = {other.casefold() for other in taken}
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)
