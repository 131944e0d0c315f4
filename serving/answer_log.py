"""The file of --log-answers: a line of JSON for each answered request. `data/answer_logs.py` reads it."""

import json
import logging
import os
import re
import stat
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from schema_head.data.answer_logs import FORMAT_VERSION, MARK
from schema_head.data.outputs import writing
from schema_head.protocol import Request, Response, SetupError
from schema_head.serving.lines import LineWriter, timestamp

FILE_BYTES = 100 * 10**6
OLDER_FILES = 9
BUFFERED_BYTES = 64 * 2**20

_OWNER_ONLY = stat.S_IRUSR | stat.S_IWUSR

_log = logging.getLogger("schema_head")


class AnswerLog(LineWriter):
    def __init__(self, path: Path, on_loss: Callable[[], None]) -> None:
        """Opens the file once now, so that one which cannot be used stops the start."""
        super().__init__(self._append, on_loss, BUFFERED_BYTES)
        self._path, self._complained = Path(os.path.realpath(path)), False
        with writing(path):
            if path.exists() and not (path.is_file() and _is_log(path)):
                raise SetupError(f"--log-answers {path} holds something else. Name a new file, or an earlier log.")
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._write_whole(b"")
            self._path.chmod(_OWNER_ONLY)

    def write(self, request_id: str, request: Request, answered: Response, *, own_questions: bool) -> None:
        """Queues a line. A model's `own_questions` are left out, so that its successor can be asked its own."""
        asked = request.model_dump(exclude_unset=True, exclude={"model", *["questions"] * own_questions})
        answers = answered.model_dump(include={"model", "answers"}, exclude_none=True)
        line = {MARK: FORMAT_VERSION, "id": request_id, "time": timestamp(), **asked, **answers}
        text = json.dumps(line | {"fingerprint": answered.metadata.x_fingerprint}, ensure_ascii=False)
        self.put(f"{text}\n".encode("utf-8", "backslashreplace"))

    def _append(self, line: bytes) -> None:
        try:
            if self._write_whole(line) >= FILE_BYTES:
                self._rotate()
        except OSError as error:
            if not self._complained:
                _log.warning("Answers are being lost, as %s cannot be written: %s.", self._path, error.strerror)
            self._complained = True
            raise
        self._complained = False

    def _write_whole(self, line: bytes) -> int:
        """Adds the line or nothing, and returns the file's size. It is opened each time, as it may have been moved."""
        with open(self._path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, _OWNER_ONLY)) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            line = b"\n" * (file.read(1) not in b"\n") + line  # A kill may have left half a line.
            if (written := file.write(line)) < len(line):
                file.truncate(file.tell() - written)
                raise OSError(0, "The disk is full")
            return size + written

    def _rotate(self) -> None:
        """Renames the file after the time, and deletes the oldest of such files."""
        path = self._path
        path.rename(path.with_stem(f"{path.stem}.{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}"))
        pattern = re.compile(rf"{re.escape(path.stem)}\.\d{{8}}T\d{{12}}Z{re.escape(path.suffix)}")
        for old in sorted(one for one in path.parent.iterdir() if pattern.fullmatch(one.name))[:-OLDER_FILES]:
            old.unlink(missing_ok=True)


def _is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return f'{{"{MARK}"'.encode().startswith(file.read(len(MARK) + 3))
