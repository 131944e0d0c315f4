"""Writes the file of --calibrate. It carries a checksum, so that one which was edited is never replaced."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from schema_head.data.outputs import write_json
from schema_head.evaluation.folder import Inputs
from schema_head.protocol import SetupError

_FITTED_ON = ("fingerprint", "dtype")


def check_target(path: Path, inputs: Inputs) -> dict[str, Any]:
    """Refuses a file that is not ours to replace. Returns the content of one from before there were checksums."""
    if path in inputs:
        raise SetupError(f"--calibrate would overwrite {path}, which this run reads. Name another file.")
    if not path.exists():
        return {}
    with suppress(OSError, ValueError, TypeError, AttributeError):
        stored: dict[str, Any] = json.loads(path.read_bytes())
        if (checksum := stored.pop("checksum", None)) == _checksum(stored):
            return {}
        if checksum is None and stored.keys() - {"dtype"} == {"temperature_by_type", "fingerprint"}:
            return stored
    raise SetupError(f"--calibrate would overwrite {path}, which is not as eval-head wrote it. Name another file.")


def write_temperatures(path: Path, temperatures: Mapping[str, float], model: Mapping[str, Any], inputs: Inputs) -> None:
    content = {"temperature_by_type": temperatures, **{key: model[key] for key in _FITTED_ON if key in model}}
    if any(content.get(key) != value for key, value in check_target(path, inputs).items()):
        raise SetupError(
            f"--calibrate would overwrite {path}, which holds another fit and may have been edited. "
            "Name another file: the rows are not scored again."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, content | {"checksum": _checksum(content)})


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
