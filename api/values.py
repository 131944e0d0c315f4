"""Converts Python, numpy and pandas values into the JSON values of a request."""

import datetime
import decimal
import json
import math
import sys
import uuid
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from schema_head.protocol import RequestError, Text, limits


def rows_of(states: Iterable[object]) -> tuple[Sequence[Hashable], Iterable[object]]:
    """Each row's label, and the rows. The labels are a pandas index if there is one, else positions."""
    pandas = sys.modules.get("pandas")  # If the caller has not imported it, nothing here is a frame.
    if isinstance(states, str | bytes | Mapping | Set):
        raise TypeError(f"predict takes a list of states, not a {type(states).__name__}. Give one state as [state].")
    if pandas and isinstance(states, pandas.Series):
        return states.index, states.array
    if pandas and isinstance(states, pandas.DataFrame):
        if not (names := states.columns).is_unique:
            raise ValueError(f"Several columns are called {names[names.duplicated()][0]!r}. Rename all but one.")
        # By way of each column's array, since pandas' own iteration widens a float32.
        cells = zip(*(own.array for _, own in states.items()), strict=True) if len(names) else [()] * len(states)
        # In a frame None marks a missing cell, as NaN does.
        return states.index, (
            {n: math.nan if c is None else c for n, c in zip(names, row, strict=True)} for row in cells
        )
    return range(len(rows := list(states))), rows


def state_of(row: object) -> Text:
    """A row as a request's state. A number becomes text. An empty row is refused: any answer would be a guess."""
    state = plain(row, ("state",))
    if isinstance(state, int | float):
        return json.dumps(state)
    if not (state.strip() if isinstance(state, str) else state):
        raise RequestError("invalid_request", f"state is {'missing (None)' if state is None else 'empty'}.", "state")
    return state


def plain(value: object, path: tuple[str, ...]) -> Any:
    def refuse(problem: str) -> RequestError:
        return RequestError("invalid_request", f"{'.'.join(path)} {problem}.", path)

    if isinstance(value, str):
        return str.__str__(value)  # The text itself, of a numpy string or an enum's member.
    if _is_missing(value):
        raise refuse(f"is missing ({value})")
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, np.timedelta64 | datetime.date | datetime.time | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, float | np.floating):
        if math.isinf(value):
            raise refuse("is not a finite number")
        return float(str(value))  # A float32's 0.1 would otherwise read as 0.10000000149.
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, int | None):
        return value
    if isinstance(value, np.ndarray) and not value.ndim:
        return plain(value[()], path)
    if not isinstance(value, Mapping | list | tuple | np.ndarray):
        raise refuse(f"is a {type(value).__name__}, which cannot be read as text")
    if len(path) > 2 * limits.MAX_NESTING:  # It may hold itself. The exact limit is checked with the request.
        raise RequestError(
            "invalid_request", f"{path[0]} is nested more than {limits.MAX_NESTING} levels deep.", path[:1]
        )
    if not isinstance(value, Mapping):
        return [plain(item, (*path, str(place))) for place, item in enumerate(value)]
    keys = [str(plain(key, (*path, "(a key)"))) for key in value]
    if len(set(keys)) < len(keys):
        raise refuse("has two keys that read the same")
    return {key: plain(item, (*path, key)) for key, item in zip(keys, value.values(), strict=True)}


def _is_missing(value: object) -> bool:
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return True
    if isinstance(value, decimal.Decimal):
        return value.is_nan()
    return isinstance(value, float | np.floating | np.datetime64 | np.timedelta64) and bool(np.isnan(value))
