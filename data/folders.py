"""Which of a folder's files are data."""

from collections.abc import Collection, Iterator
from pathlib import Path

from schema_head.data import grids
from schema_head.data.frames import may_hold_rows
from schema_head.data.objects import are_questions, is_request, sole_object
from schema_head.data.outputs import MANIFEST_FILE, RUN_FILE
from schema_head.data.text_files import kind_of
from schema_head.protocol import fold

# The folders that train-head keeps beside its output: unfinished work, and a teacher's answers.
WORK_SUFFIX, TEACHER_SUFFIX = ".training", ".teacher"
FOLDER_KINDS = tuple(kind for kind in grids.KINDS if kind != ".txt")  # That is mostly a note or a licence.


def users_files(folder: Path, ignored: Path | None) -> list[Path]:
    """A folder's files, sorted. Left out are hidden ones, those under `ignored`, and the commands' own output."""
    outputs = [output.resolve() for output in (*_outputs(folder), *filter(None, [ignored]))]
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
        and not any(map(file.resolve().is_relative_to, outputs))
    ]


def _outputs(folder: Path) -> Iterator[Path]:
    for name in (RUN_FILE, MANIFEST_FILE):
        yield from (mark.parent for mark in folder.glob(f"*/**/{name}") if b'"format_version"' in mark.read_bytes())
    for pattern in (f"*{WORK_SUFFIX}/lock", f"*{TEACHER_SUFFIX}/.gitignore"):
        yield from (mark.parent for mark in folder.rglob(pattern))


def is_data(path: Path, encoding: str, columns: Collection[str]) -> bool:
    """Whether a file holds rows. Empty JSON does not, nor questions, temperatures or an object without `columns`."""
    if kind_of(path) != ".json":
        return kind_of(path) in FOLDER_KINDS
    if (content := sole_object(path, encoding)) is None:
        return bool(path.stat().st_size)
    if is_request(content):
        return True
    if not content or "temperature_by_type" in content or are_questions(content.get("questions", content)):
        return False
    return may_hold_rows(content) or not set(map(fold, columns)).isdisjoint(map(fold, content))
