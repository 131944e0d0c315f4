"""Writes a log from a thread of its own, so that a full pipe or a slow disk cannot stop the server or its exit."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

FLUSH_SECONDS = 2.0


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class LineWriter:
    def __init__(self, write: Callable[[bytes], object], on_loss: Callable[[], None], most_bytes: int) -> None:
        """A line is lost if `write` raises OSError, or if `most_bytes` are waiting already."""
        self._write, self._on_loss, self._room = write, on_loss, most_bytes
        self._lines, self._counting = queue.SimpleQueue[bytes](), threading.Lock()

    def put(self, line: bytes) -> None:
        with self._counting:
            if fits := self._room > 0:
                self._room -= len(line)
        if fits:
            self._lines.put(line)
        else:
            self._on_loss()

    @contextmanager
    def running(self) -> Iterator[None]:
        writer = threading.Thread(target=self._drain, name="log", daemon=True)
        writer.start()
        try:
            yield
        finally:
            self._lines.put(b"")
            writer.join(FLUSH_SECONDS)

    def _drain(self) -> None:
        while line := self._lines.get():
            try:
                self._write(line)
            except OSError:
                self._on_loss()
            with self._counting:
                self._room += len(line)
