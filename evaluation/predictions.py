"""The lines of predictions.jsonl: one for each input row, in the shape that the jev_adapter runner writes."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evaluation.engines import Outcome
from evaluation.records import BadRow, Record, metric_keys
from render.errors import RequestError, SetupError
from render.request import Question

Prediction = dict[str, Any]

SUM_TOLERANCE = 0.005  # For each option: servers may round their probabilities.


def failure(index: int, row: BadRow) -> Prediction:
    return {"index": index, "id": row.id, "place": row.place, "error": {"code": row.code, "message": row.message}}


def prediction(index: int, record: Record, outcome: Outcome) -> Prediction:
    if isinstance(outcome, RequestError):
        return failure(index, BadRow(record.place, record.id, outcome.code, outcome.message))
    rows = []
    for key, question in record.request.questions.items():
        gold = record.gold.get(key)
        keys = gold.keys if gold else metric_keys(question)
        try:
            p = _distribution(outcome.response["answers"][key], question, keys)
        except (KeyError, TypeError, ValueError):
            message = f"The answer to {key!r} is not a probability for each of its options."
            return failure(index, BadRow(record.place, record.id, "bad_response", message))
        rows.append(
            {
                "question": key,
                "type": question.type,
                "task": gold.task if gold else key,
                "source": record.source,
                "variant": record.variant,
                "keys": keys,
                "label": gold.label if gold else None,
                "p": p,
            }
        )
    return {
        "index": index,
        "id": record.id,
        "place": record.place,
        "suite": record.suite,
        "split": record.split,
        "latency_ms": outcome.latency_ms,
        "response": outcome.response,
        "rows": rows,
    }


def _distribution(answer: dict[str, Any], question: Question, keys: tuple[str, ...]) -> list[float]:
    given = (
        {"true": answer["noul"], "false": 1 - answer["noul"]} if question.type == "noul" else answer["probabilities"]
    )
    p = [float(given[key]) for key in keys]
    total = math.fsum(p)
    if len(given) != len(keys) or min(p) < 0 or not total or not abs(total - 1) <= SUM_TOLERANCE * len(keys):
        raise ValueError
    return [value / total for value in p]


def read_predictions(path: Path) -> Iterator[Prediction]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield json.loads(line)
            except ValueError:
                raise SetupError(
                    f"{path}, line {number} is damaged. Delete it and the lines after it, to resume."
                ) from None
