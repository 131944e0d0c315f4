"""Makes the async form of a method. It runs in a thread, and stops at its next answer if it is cancelled."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

Owner = TypeVar("Owner")
Result = TypeVar("Result")
Given = ParamSpec("Given")

_ended: ContextVar[threading.Event | None] = ContextVar("ended", default=None)


def awaitable(
    method: Callable[Concatenate[Owner, Given], Result],
) -> Callable[Concatenate[Owner, Given], Coroutine[Any, Any, Result]]:
    @wraps(method)
    async def call(owner: Owner, /, *args: Given.args, **named: Given.kwargs) -> Result:
        ended = threading.Event()

        def work() -> Result:
            _ended.set(ended)  # In the thread's own copy of the context.
            return method(owner, *args, **named)

        try:
            return await asyncio.to_thread(work)
        finally:
            ended.set()

    return call


def while_awaited(results: Iterable[Result]) -> Iterator[Result]:
    """Passes the results on, until the async call that they are for is cancelled."""
    for result in results:
        if (ended := _ended.get()) and ended.is_set():
            raise asyncio.CancelledError
        yield result
