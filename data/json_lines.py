"""Records from JSON Lines or an array: bare requests, requests whose questions carry labels, or jev_adapter records."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, StrictInt, ValidationError

from schema_head.data.labels import read_gold, read_soft_label, without_labels
from schema_head.data.objects import STATE, Item, are_questions, is_request, json_items
from schema_head.data.records import BadRow, Gold, Record, Row
from schema_head.data.tables import Reading
from schema_head.protocol import Request, RequestError, SetupError, fold, parse_request
from schema_head.protocol.misplaced import refuse_misplaced

_REQUEST_FIELDS = ("state", "questions", "images", "assets", "options")
_OWN_FIELDS = (*_REQUEST_FIELDS, "id", "suite", "source", "split", "variant", "record", "expected")
_NEVER_TEXT = (*_OWN_FIELDS, "model", "metadata")


class _Expected(BaseModel):
    labels: list[str]
    label: StrictInt
    task: str | None = None


class _RunnerRecord(BaseModel):
    expected: dict[str, _Expected] = {}


def is_flat(path: Path, reading: Reading) -> bool:
    """Whether the file's objects are a table's rows, and not requests. Refuses a text column that they lack."""
    gold = set(map(fold, (*reading.questions, *reading.gold_columns)))
    wanted = set(map(fold, reading.text_columns)) - {STATE}
    names: dict[str, None] = {}
    settings, texts = False, set[str]()
    for item in json_items(path, reading.encoding):
        if not isinstance(row := item.value, dict):
            continue
        if is_request(row) or are_questions(row.get("questions")):
            if named := wanted.intersection(map(fold, row)):
                fault = f"{item.place} is a request, whose text is its state, so {min(named)!r} would not be read."
                raise SetupError(f"{fault} Give --text-column state, or remove its questions.")
            return False
        names |= dict.fromkeys(row)
        settings = settings or "images" in row or any(isinstance(row.get(key), dict) for key in ("options", "assets"))
        if wanted and STATE in row:
            texts.update(key for key in row if key not in _NEVER_TEXT and _may_be_text(row[key], row[STATE]))
    fields = set(map(fold, names))
    if STATE not in names or wanted & fields:
        return bool(names)
    if set(map(fold, texts)) - gold:  # Otherwise `state` stands in for the text column, as it does in a request.
        missing = next(name for name in reading.text_columns if fold(name) in wanted)
        raise SetupError(f"{path}: there is no field {missing!r}. Its objects have {list(names)}.")
    return not settings and bool(gold & (fields - {STATE}))


def _may_be_text(value: object, state: object) -> bool:
    """Whether a field has several words, or is longer than the state beside it."""
    return isinstance(value, str | dict | list) and (" " in str(value).strip() or len(str(value)) > len(str(state)))


def object_row(item: Item, reading: Reading, suite: str, stem: str) -> Row:
    """The record or bad row of an object in the file `stem`. One without questions is given those of `reading`."""
    row_id, row = f"{stem}:{item.number}", item.value
    try:
        if isinstance(row, RequestError):
            raise row
        row_id = _text(row, "id") or row_id
        body, request, gold, soft = _contents(row, reading)
    except RequestError as error:
        return BadRow(item.place, row_id, error.code, error.message)
    groups = {"suite": suite, "source": stem, "split": "all", "variant": "clean"}
    groups = {key: _text(row, key) or default for key, default in groups.items()}
    return Record(item.place, row_id, body, request, gold, soft=soft, **groups)


def _text(row: Mapping[str, Any], key: str) -> str:
    return "" if row.get(key) is None else str(row[key])


def _contents(
    row: dict[str, Any], reading: Reading
) -> tuple[dict[str, Any], Request, dict[str, Gold], dict[str, dict[str, float]]]:
    from_runner = STATE not in row and isinstance(row.get("record"), dict)
    given = row["record"] if from_runner else row
    # A record may have an `evidence` or a `temperature` of its own, so only a flag or a count is taken for an option.
    refuse_misplaced({key: value for key, value in given.items() if isinstance(value, int) and key != "temperature"})
    body: dict[str, Any] = {"questions": reading.questions} if reading.questions else {}
    body |= {key: given[key] for key in _REQUEST_FIELDS if key in given}
    request = parse_request(body)
    prefix = f"{row['source']}/" if _text(row, "source") else ""
    gold, soft = {}, {}
    for key, question in request.questions.items():
        # A row that takes the shared questions may have its labels beside its state.
        beside = None if "questions" in given or key in _OWN_FIELDS else row.get(reading.label_columns.get(key, key))
        if label := read_gold(key, question, body["questions"][key].get("label", beside), prefix + key):
            gold[key] = label
        if (shares := body["questions"][key].get("soft_label")) is not None:
            soft[key] = read_soft_label(key, question, shares)
    body["questions"] = without_labels(body["questions"])
    return body, request, gold | (_expected(row, request) if from_runner else {}), soft


def _expected(row: dict[str, Any], request: Request) -> dict[str, Gold]:
    try:
        expected = _RunnerRecord.model_validate(row).expected
    except ValidationError as error:
        first = error.errors()[0]
        raise RequestError("bad_label", f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    for key, entry in expected.items():
        if key not in request.questions or sorted(entry.labels) != sorted(request.questions[key].options):
            raise RequestError("bad_label", f"expected.{key}.labels are not the options of a question of that id.")
        if not 0 <= entry.label < len(entry.labels):
            raise RequestError("bad_label", f"expected.{key}.label is not an index into its labels.")
    return {key: Gold(entry.task or key, tuple(entry.labels), entry.label) for key, entry in expected.items()}
