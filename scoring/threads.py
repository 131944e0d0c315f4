"""Runs calls that wait for a server, several at once."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def in_threads(function: Callable[[Item], Value], items: Iterable[Item], count: int) -> Generator[Value, None, None]:
    """Maps the items in order, on `count` threads. Once the caller stops reading, no further call begins.

    Calls that have begun are not waited for. A ThreadPoolExecutor does wait, at exit too, which would hold up Ctrl-C.
    """
    jobs = [(item, Future[Value]()) for item in items]
    waiting = iter(jobs)  # A list's iterator gives each item to one thread.

    def work() -> None:
        for item, future in waiting:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(item))
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in jobs[:count]:
            threading.Thread(target=work, name="call", daemon=True).start()
        for _, future in jobs:
            yield future.result()
    finally:
        for _, future in jobs:
            future.cancel()
