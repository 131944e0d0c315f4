"""The lines of predictions.jsonl: one for each input row, in the shape that the jev_adapter runner writes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from schema_head.data.records import BadRow, Record
from schema_head.model.legacy.rows import upgraded
from schema_head.model.remote.reader import metadata_of
from schema_head.protocol import RequestError, SetupError, Text
from schema_head.scoring.outcomes import Body, Outcome, warnings_of
from schema_head.scoring.scope import is_void

Prediction = dict[str, Any]

TRAINED_WARNING = "The model was trained on this row's text, so it is left out of the figures."


@dataclass(frozen=True)
class Part:
    """One grader's share of a row's response. It has no answer if it skipped the row.

    Its `facts` are stored in `x_graders`: `by` hashes the grader, `of` that with the fields that it read, and `lacks`
    names a missing field. `warnings`, `trained` and `escalation` are from its requests, and `reused` marks a verdict
    of the baseline.
    """

    answer: dict[str, Any] | None
    facts: dict[str, Any]
    latency_ms: float = 0.0


def parts_of(line: Prediction) -> dict[str, Part]:
    """A graded line's parts by question id. Any other line has none."""
    return _parts(line.get("response", {}))


def _parts(response: Body) -> dict[str, Part]:
    facts = metadata_of(response).get("x_graders", {})
    return {key: Part(response["answers"].get(key), own) for key, own in facts.items()}


def failure(index: int, row: BadRow) -> Prediction:
    return {"index": index, "id": row.id, "place": row.place, "error": {"code": row.code, "message": row.message}}


def prediction(index: int, record: Record, outcome: Outcome) -> Prediction:
    """A record's line. If a model was trained on the record, its response gains a warning, for tables and reports."""
    if isinstance(outcome, RequestError):
        return failure(index, BadRow(record.place, record.id, outcome.code, outcome.message))
    rows, skipped = [], {key for key, part in _parts(outcome.response).items() if not part.answer}
    for key, question in record.request.questions.items():
        if key in skipped:
            continue
        gold = record.gold.get(key)
        keys, options = gold.keys if gold else question.metric_keys, question.options
        try:
            # A model may lack some labels of the data. It then gives them no chance.
            asked = [name for name in keys if name in options]
            shares = dict(zip(asked, outcome.distribution(key, question, asked), strict=True))
        except RequestError as error:
            return prediction(index, record, error)
        p = [shares.get(name, 0.0) for name in keys]
        row = {"question": key, "type": question.type, "task": gold.task if gold else key, "source": record.source}
        rows.append({**row, "variant": record.variant, "keys": keys, "label": gold.label if gold else None, "p": p})
    if is_trained(response := outcome.response):
        warnings = [*warnings_of(response), TRAINED_WARNING]
        response = response | {"metadata": response["metadata"] | {"x_warnings": warnings}}
    origin = {"index": index, "id": record.id, "place": record.place, "suite": record.suite, "split": record.split}
    return {**origin, "latency_ms": outcome.latency_ms, "response": response, "rows": rows}


def is_trained(response: Body) -> bool:
    """Whether a model that answered was trained on the row."""
    return metadata_of(response).get("x_trained") is True


def escalation_of(response: Body) -> dict[str, Any]:
    """What the response says of a second model. `remote` identifies one on another server, if that answered."""
    given = metadata_of(response).get("x_escalation")
    return given if isinstance(given, dict) else {}


def escalation_failed(response: Body) -> bool:
    """Whether a second model was asked, and gave no answer."""
    return escalation_of(response).get("failed") is True


def as_text(value: Text, indent: int | None = None) -> str:
    return value or "" if isinstance(value, str | None) else json.dumps(value, indent=indent, ensure_ascii=False)


def option_names(line: Prediction, row: Prediction) -> tuple[str, ...]:
    """What to call a row's `keys`. A score's levels go by their texts, with their indices where two are equal."""
    legend = line["response"]["answers"][row["question"]].get("legend")
    if row["type"] != "score" or not isinstance(legend, dict):
        return tuple(row["keys"])
    texts = {key: as_text(legend.get(key)).strip() or key for key in row["keys"]}
    distinct = len(set(texts.values())) == len(texts)
    return tuple(text if distinct else f"{key}: {text}" for key, text in texts.items())


def out_of_scope(line: Prediction, key: str) -> bool | None:
    """Whether the answer is flagged as out of the model's scope. None where the model does not say."""
    flag = line["response"]["answers"][key].get("x_out_of_scope")
    return flag if isinstance(flag, bool) else None


def is_blank(line: Prediction, key: str) -> bool:
    """Whether tables leave the answer out."""
    return is_void(line["response"]["answers"][key], line["response"].get("model"))


def remarks(line: Prediction, key: str) -> dict[str, bool | float | str]:
    """What an answer says beside its probabilities, by the name of its column in a scored table."""
    answer, found = line["response"]["answers"][key], dict[str, bool | float | str]()
    if (flag := out_of_scope(line, key)) is not None:
        found["out_of_scope"] = flag
    if "noul" in answer and parts_of(line):
        found["pass_probability"] = float(answer["noul"])
    for name in ("supported_share", "relevant_share"):
        if isinstance(share := answer.get(f"x_{name}"), int | float):
            found[name] = float(share)
    if "relevant_share" in found:
        each = enumerate(answer["x_chunks"], 1)
        found["chunks"] = "\n".join(_passage({"text": f"chunk {n}", "probability": p}) for n, p in each)
    for name in ("claims", "unsupported", "skipped", "evidence"):
        if isinstance(given := answer.get(f"x_{name}"), list):
            found[name] = "\n".join(map(_passage, given))
    return found


def _passage(given: object) -> str:
    """A passage or claim as text for a cell. A claim is put on one line, after its verdict and probability."""
    if not isinstance(given, dict):
        return str(given)
    text = str(given.get("text"))
    if isinstance(p := given.get("probability"), int | float):
        return f"{'✓' if p > 0.5 else '✗'} {p:.2f} {' '.join(text.split())}"
    return text


def read_predictions(path: Path) -> Iterator[Prediction]:
    """Yields the file's lines, each in today's format."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield upgraded(json.loads(line))
            except ValueError:
                raise SetupError(
                    f"{path}, line {number} is damaged. Delete it and the lines after it, to resume."
                ) from None
