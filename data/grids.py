"""The ways in which a table's file may be read, by its kind."""

from functools import partial
from pathlib import Path

from schema_head.data.cells import Grid
from schema_head.data.delimited import delimited_lines
from schema_head.data.objects import json_grid, parquet_grid
from schema_head.data.text_files import kind_of

JSON_KINDS = (".jsonl", ".ndjson", ".json")
_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".txt": "\t"}  # The likeliest first.
KINDS = (*JSON_KINDS, *_DELIMITERS, ".xlsx", ".parquet")


def grids(path: Path, encoding: str, sheet: str | None) -> list[Grid]:
    if (kind := kind_of(path)) in _DELIMITERS:
        return [Grid(partial(delimited_lines, path, encoding, mark), mark) for mark in _DELIMITERS[kind]]
    if kind == ".xlsx":
        from schema_head.data.workbooks import sheets  # Its library takes a sixth of a second to import.

        return sheets(path, sheet)
    return [json_grid(path, encoding) if kind in JSON_KINDS else parquet_grid(path)]
