"""The lines of predictions.jsonl as older releases wrote them, some of whose facts are only in a warning's words."""

from typing import Any

_TRAINED = "The model was trained on this row's text"
_FAILED = "The second model gave no answer"
_READ_IN_PART = "the others were left out"

Json = dict[str, Any]


def upgraded(line: Json) -> Json:
    """Adds `x_trained` and `x_escalation.failed` to a line whose warnings say so, and returns it."""
    metadata = _metadata(line)
    if any(warning.startswith(_TRAINED) for warning in _warnings(line)):
        metadata["x_trained"] = True
    if any(_FAILED in warning for warning in _warnings(line)):
        second = metadata.get("x_escalation")
        metadata["x_escalation"] = (second if isinstance(second, dict) else {}) | {"failed": True}
    return line


def is_misplaced(line: Json, place: str) -> bool:
    """Whether the line's row began elsewhere in its file than today's row at `place`. The file may have moved."""
    return bool(line["place"].rpartition(", ")[2] != place.rpartition(", ")[2])


def is_outdated(line: Json, body: Json, *, trained: bool) -> bool:
    """Whether today's release would give this upgraded line's row another outcome.

    `body` is today's request for the row, and `trained` says that a model was trained on it.
    """
    if "error" in line:
        return bool(line["error"]["code"] == "bad_row")  # That release could not read the row.
    if "x_dtype" in _metadata(line):
        return False
    # Releases without x_dtype read a long state in part by default, and missed some trained rows.
    in_part = any(_READ_IN_PART in warning for warning in _warnings(line))
    missed = trained and not _metadata(line).get("x_trained")
    return missed or (in_part and (body.get("options") or {}).get("read_all") is not False)


def is_unchanged_grader(name: str, version: int) -> bool:
    """Whether the grader still gives the verdicts of the releases whose lines do not say what graded them."""
    return name in ("preference", "rubric") and version == 1


def _metadata(line: Json) -> Json:
    return line.get("response", {}).get("metadata") or {}


def _warnings(line: Json) -> list[str]:
    given = _metadata(line).get("x_warnings") or []
    return list(map(str, given if isinstance(given, list) else [given]))
