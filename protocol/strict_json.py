"""JSON parsing that refuses what would otherwise be lost or misread."""

import json
from collections import Counter
from typing import Any, NoReturn

from schema_head.protocol.errors import RequestError


def parse_json(data: bytes | str) -> Any:
    try:
        return json.loads(data, parse_constant=_refuse_constant, object_pairs_hook=_unique_keys)
    except RecursionError:
        raise RequestError("invalid_json", "Invalid JSON: it is nested too deeply.") from None
    except ValueError as error:
        raise RequestError("invalid_json", f"Invalid JSON: {error}.") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a finite number")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {key!r} occurs twice in one object")
    return result
