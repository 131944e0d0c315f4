"""The temperature file."""

from pathlib import Path

from pydantic import BaseModel

from model.files import read_settings
from model.folder import Temperatures


class TemperatureFile(BaseModel):
    temperature_by_type: Temperatures
    fingerprint: str | None = None  # Of the model that it was fitted on.


def read_temperature_file(path: Path) -> TemperatureFile:
    return read_settings(path, TemperatureFile)
