"""The two failures that a user can mend: a bad request and a bad set-up."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

# The TypeSafe SDK gives up once its waits would reach 30 seconds, and it waits twice.
LONGEST_RETRY_AFTER = 12

# Ends the refusal of a request that is too much work because a long state is read whole.
QUICK_WAY = (
    "A long state is read whole. Shorten it, or set options.read_all to false (in eval-head, --no-read-all), which "
    "reads only the passages that seem to bear on each question."
)

_Field = str | tuple[str, ...] | None


class RequestError(ValueError):
    """A request that gets no answer.

    `code` is the wire error code, `field` the dotted path at fault (or None), `status` the HTTP status.
    """

    retry_after = 1  # Internal: the seconds that a 429 asks for.

    def __init__(
        self, code: str, message: str, field: _Field = None, status: int = 422, *, kind: str | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        # Internal: the field's steps, kept apart because a question id may hold dots.
        self.path = tuple(field.split(".")) if isinstance(field, str) else field or ()
        self.field = ".".join(self.path) or None
        self.status = status
        self.kind = kind or code  # Internal: `error.type` on the wire.

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.code, self.message, self.field, self.status), self.__dict__


class SetupError(ValueError):
    """A file, folder or setting that cannot be used. The message is one line that names it."""


@contextmanager
def reading(source: Path | str) -> Iterator[None]:
    """Turns any failure into a one-line SetupError that names the source, as parsers may raise anything."""
    try:
        yield
    except SetupError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        raise SetupError(f"{source}: {'.'.join(map(str, first['loc'])) or 'content'}: {first['msg']}.") from error
    except Exception as error:
        if isinstance(error, FileNotFoundError) and error.filename:
            raise SetupError(f"{error.filename} does not exist.") from error
        raise SetupError(f"{source}: {' '.join(str(error).split())}") from error


def too_large(message: str) -> RequestError:
    return RequestError("too_long", message, "state", kind="state_too_long")


def too_long(what: str, count: int, limit: int, *, at_least: bool = False) -> RequestError:
    amount = f"at least {count}" if at_least else str(count)
    return too_large(f"{what} has {amount} tokens and the limit is {limit}. Input is never cut: shorten or split it.")


def overloaded(cause: str, seconds: float) -> RequestError:
    error = RequestError("engine_overloaded", f"{cause} Try again shortly.", status=429)
    error.retry_after = min(max(1, math.ceil(seconds)), LONGEST_RETRY_AFTER)
    return error
