"""Rows from standard input: a text or a JSON object on each line, each read as soon as it arrives."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

from schema_head.data.json_lines import object_row
from schema_head.data.objects import STATE, Item, is_request
from schema_head.data.records import Row
from schema_head.data.tables import Reading
from schema_head.protocol import RequestError, SetupError, fold, parse_json

NAME = "stdin"
LINE_BYTES = 32 * 2**20  # As a server takes in a body.

_OBJECT = re.compile(r'\{\s*(["}]|$)')  # Other lines that begin with a brace are texts.


def stream_rows(stream: BinaryIO, reading: Reading) -> Iterator[Row]:
    """A row for every line, even a blank one, so that the output lines up with the input."""
    try:
        ends_lines = b"\n".decode(reading.encoding, "replace") == "\n"
    except LookupError:
        raise SetupError(f"There is no encoding {reading.encoding}.") from None
    if not ends_lines:
        raise SetupError(f"Standard input cannot be read as {reading.encoding}. Convert it to UTF-8.")
    lines = iter(partial(stream.readline, LINE_BYTES), b"")
    for number, line in enumerate(lines, 1):
        try:
            if len(line) == LINE_BYTES and not line.endswith(b"\n"):
                next((rest for rest in lines if rest.endswith(b"\n")), None)
                raise RequestError("too_long", f"The line is over the limit of {LINE_BYTES} bytes.")
            value: dict[str, Any] | RequestError = _request(_decoded(line, reading.encoding), reading)
        except RequestError as error:
            value = error
        yield object_row(Item(number, f"{NAME}, line {number}", value), reading, NAME, NAME)


def _decoded(line: bytes, encoding: str) -> str:
    with suppress(UnicodeError):
        if "\0" not in (text := line.decode(encoding)):
            return text.removeprefix("\ufeff").strip()
    raise RequestError("bad_row", f"The line is not {encoding} text. Convert it, or name its encoding with --encoding.")


def _request(text: str, reading: Reading) -> dict[str, Any]:
    """The line as a request, which may lack questions."""
    if not text:
        raise RequestError("bad_row", "The line is empty.")
    if not _OBJECT.match(text):
        with suppress(RequestError):  # As jq prints a string.
            text = parse_json(text) if text[0] == text[-1] == '"' else text
        row = {STATE: text}
    else:
        row = _with_state(parse_json(text), reading)
    if not (is_request(row) or reading.questions):
        raise RequestError("invalid_request", "The line has no questions. Give them as --questions FILE.")
    return row


def _with_state(row: dict[str, Any], reading: Reading) -> dict[str, Any]:
    """Finds an object's state as in a table: its text columns, its `state`, or all of it less the labels."""
    fields = {fold(name): value for name, value in row.items()} | row
    found = {name: fields.get(name, fields.get(fold(name))) for name in reading.text_columns if fold(name) in fields}
    if is_request(row) or (STATE in row and not found):
        return row
    if missing := [name for name in reading.text_columns if name not in found]:
        raise RequestError("bad_row", f"There is no field {missing[0]!r}. The object has {list(row)}.")
    gold = set(map(fold, reading.gold_columns))
    state = found or {name: value for name, value in row.items() if fold(name) not in gold}
    if not any(value.strip() if isinstance(value, str) else value is not None for value in state.values()):
        raise RequestError("bad_row", "The object has no text.")
    return {"id": fields.get("id"), STATE: next(iter(found.values())) if len(found) == 1 else state}
