"""The folder of a run. A file in it is deleted or replaced only if the run wrote it, and it is unchanged since."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from schema_head.data.outputs import RUN_FILE, locked, replacing, write_json, writing
from schema_head.evaluation.identity import FORMAT_VERSION, Identity, differences
from schema_head.evaluation.terminal import warn
from schema_head.model.legacy.runs import set_aside, upgraded
from schema_head.model.releases import RELEASES, how_to_load
from schema_head.protocol import SetupError

PREDICTIONS_FILE = "predictions.jsonl"
PAGE_FILE, REPORT_FILE = "report.html", "report.json"
JUNIT_FILE, SUMMARY_FILE = "junit.xml", "summary.md"

_LOCK_FILE = ".lock"
_WRITTEN_FILE = ".written"  # A line for each table and report that was ever written here: its hash and name.

Writer = Callable[[Path], object]


class Inputs:
    """The files that a run reads. A link to one of them, or another spelling of its path, is `in` them too."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._files = {_file_id(path) for path in paths if path.exists()}

    def __contains__(self, path: Path) -> bool:
        return path.exists() and _file_id(path) in self._files


class RunFolder:
    def __init__(self, path: Path, inputs: Inputs) -> None:
        self.path, self.predictions, self._inputs = path, path / PREDICTIONS_FILE, inputs
        self._ledger = path / _WRITTEN_FILE
        self._written = set(self._ledger.read_bytes().splitlines() if self._ledger.exists() else ())

    def write_report(self, name: str, write: Writer) -> None:
        """Writes a report. Links and programs find it by its name, so one that was edited stops the run."""
        self.check_report(name)
        self._write(self.path / name, write)

    def write_table(self, name: str, write: Writer) -> Path:
        """Writes a table and returns its path. It goes beside one that is not ours, as people edit tables."""
        path = self.path / name
        numbered = (path.with_stem(f"{path.stem}.{number}") for number in count(2))
        self._write(free := next(filter(self._is_free, chain([path], numbered))), write)
        if free == path:
            return path
        if path.is_file() and path not in self._inputs and _entry(path, name) == _entry(free, name):
            self._record(path, name)  # It is unrecorded, as in format 1, but just what we would write.
            free.unlink()
            return path
        warn(f"{path} is kept, as it may hold your own work. The new table is {free.name}.")
        return free

    def check_report(self, name: str) -> None:
        if not self._is_free(path := self.path / name):
            raise SetupError(f"{path} is not as eval-head wrote it, and would be replaced. Move or rename it.")

    def clear(self) -> None:
        """Deletes the results of a run that answered nothing. Whatever stays is the user's from now on."""
        for path in (self.predictions, *filter(self._is_free, self.path.iterdir()), self._ledger):
            path.unlink(missing_ok=True)
        self._written.clear()

    def _is_free(self, path: Path) -> bool:
        if not path.exists():
            return not path.is_symlink()
        return path.is_file() and path not in self._inputs and _entry(path, path.name) in self._written

    def _write(self, path: Path, write: Writer) -> None:
        with replacing(path) as partial:
            write(partial)
            self._record(partial, path.name)  # Before it takes its place, so that a kill leaves none unrecorded.

    def _record(self, file: Path, name: str) -> None:
        if (entry := _entry(file, name)) not in self._written:
            with writing(self._ledger), self._ledger.open("ab") as ledger:
                ledger.write(b"\n" + entry)  # A kill may have left half a line.
            self._written.add(entry)


@contextmanager
def claimed(path: Path, identity: Identity, inputs: Inputs) -> Iterator[RunFolder]:
    """Holds a folder that is new, or that holds a run with the same `identity` or one that scored nothing."""
    if not (path / RUN_FILE).exists() and any(path.glob("[!.]*")):
        raise SetupError(f"{path} holds other files. Choose a new or empty --output.")
    for name in (RUN_FILE, PREDICTIONS_FILE, PAGE_FILE, REPORT_FILE):
        if path / name in inputs:
            raise SetupError(f"{path / name} is an input, and the run would replace it. Choose another --output.")
    with locked(path / _LOCK_FILE):
        folder = RunFolder(path, inputs)
        if (path / RUN_FILE).exists():
            _take_over(folder, read_identity(path / RUN_FILE), json.loads(json.dumps(identity)))
        write_json(path / RUN_FILE, {"format_version": FORMAT_VERSION, **identity})
        yield folder


def read_identity(path: Path) -> dict[str, Any]:
    with suppress(ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise SetupError(f"{path} is of a later release. Upgrade Schema Head, or choose another --output.")
        if "data" in stored and isinstance(stored.get("model", {}), dict):
            return dict(stored)
    raise SetupError(f"{path} is damaged, or another program's. Choose another --output.")


def _take_over(folder: RunFolder, stored: dict[str, Any], current: Identity) -> None:
    refuse_other_version(folder.path, current.get("model", {}).get("fingerprint"))
    old = stored.pop("format_version") == 1
    changed = differences(upgraded(stored, current) if old else stored, current)
    if changed and any(map(_has_answers, folder.path.rglob(PREDICTIONS_FILE))):
        raise SetupError(
            f"{folder.path} holds a run that differs in its {' and '.join(changed)}. Choose another --output."
        )
    for name in (PAGE_FILE, REPORT_FILE):
        if old and (kept := set_aside(folder.path / name)):
            warn(f"{folder.path / name} is of an earlier release. It is kept as {kept.name}.")
        folder.check_report(name)
    if changed:
        folder.clear()


def _has_answers(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b'"response": ' in line for line in file)


def _entry(file: Path, name: str) -> bytes:
    with file.open("rb") as opened:
        return f"{hashlib.file_digest(opened, 'sha256').hexdigest()} {json.dumps(name)}".encode()


def _file_id(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_dev, status.st_ino


def refuse_other_version(folder: Path, fingerprint: str | None) -> None:
    """Says which model to give, if the folder's run was made with a bundled one that has another fingerprint."""
    stored = next(_models_of(folder / RUN_FILE), {}).get("fingerprint")
    answered = any(map(_has_answers, folder.glob(PREDICTIONS_FILE)))
    if fingerprint and stored != fingerprint and answered and (advice := how_to_load(stored)):
        raise SetupError(f"{folder} holds a run of another model. {advice} Or choose another --output.")


def stored_models(folder: Path) -> dict[str, str | None]:
    """For the fingerprint of each model that has a run in the folder, the type that it ran in."""
    # In a comparison, a run of NAME@N says nothing of what the plain name beside it means.
    compared = (
        one for path in folder.glob(f"*/{RUN_FILE}") for one in _models_of(path) if one["model"] not in RELEASES
    )
    return {one["fingerprint"]: one.get("dtype") for one in (*_models_of(folder / RUN_FILE), *compared)}


def _models_of(run: Path) -> Iterator[dict[str, Any]]:
    """The run's model and any second one, if they have fingerprints. `claimed` reports a damaged file."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        model = json.loads(run.read_bytes())["model"]
        both = model, model.get("escalation") or {}
        yield from (one for one in both if all(isinstance(one.get(key), str) for key in ("model", "fingerprint")))
