"""The temperature file."""

import dataclasses
import logging
from pathlib import Path

from pydantic import BaseModel

from schema_head.model.files import read_settings
from schema_head.model.folder import Temperatures
from schema_head.model.predictor import Info


class TemperatureFile(BaseModel):
    temperature_by_type: Temperatures
    fingerprint: str | None = None  # Of the model that it was fitted on.


def with_temperature_file(info: Info, path: Path) -> Info:
    stored, warnings = read_settings(path, TemperatureFile), info.warnings
    if stored.fingerprint not in (None, info.fingerprint):
        fitted = f"The temperature file was fitted on the model {stored.fingerprint}, but this is {info.fingerprint}."
        warnings += (f"{fitted} Fit it again.",)
        logging.getLogger("schema_head").warning(warnings[-1])
    return dataclasses.replace(info, temperatures=stored.temperature_by_type, warnings=warnings)
