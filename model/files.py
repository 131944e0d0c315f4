"""Reads a model's JSON files, without torch. Every failure becomes one line that names the file."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from schema_head.protocol import parse_json, reading

Settings = TypeVar("Settings", bound=BaseModel)


def read_settings(path: Path, schema: type[Settings]) -> Settings:
    with reading(path):
        return schema.model_validate(parse_json(path.read_bytes()))
