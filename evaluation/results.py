"""One pass over the predictions, keeping only what reports need: the labelled questions, and counts."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schema_head.evaluation.predictions import Prediction, out_of_scope, remarks
from schema_head.protocol import QuestionType
from schema_head.scoring.outcomes import warnings_of

LISTED_FAILURES = 100  # In the reports. predictions.jsonl has them all.


@dataclass(frozen=True, eq=False)
class Graded:
    """A labelled question and its answer."""

    index: int  # Of its input row.
    question: str
    type: QuestionType
    suite: str
    task: str
    source: str
    variant: str
    keys: tuple[str, ...]
    label: int
    p: NDArray[np.float64]
    logits: NDArray[np.float64] | None = None  # [rotations, options], before any temperature.
    out_of_scope: bool = False

    @property
    def predicted(self) -> int:
        return int(self.p.argmax())

    @property
    def correct(self) -> bool:
        return self.predicted == self.label

    @property
    def confidence(self) -> float:
        return float(self.p.max())

    @property
    def trust(self) -> float:
        """What a threshold is compared with. None accepts an answer that is out of scope."""
        return -1.0 if self.out_of_scope else self.confidence

    @property
    def clean(self) -> bool:
        """Whether it counts toward the headline figures."""
        return self.variant == "clean" and self.source != "unknowable"


@dataclass
class Results:
    rows: int = 0
    failed: int = 0
    questions: int = 0
    failures: list[dict[str, Any]] = field(default_factory=list)
    graded: list[Graded] = field(default_factory=list)
    latency_ms: dict[str, "array[float]"] = field(default_factory=lambda: defaultdict(lambda: array("d")))  # By suite.
    input_tokens: "array[float]" = field(default_factory=lambda: array("d"))
    adapter_ms: "array[float]" = field(default_factory=lambda: array("d"))
    warnings: Counter[str] = field(default_factory=Counter)
    rotated: Counter[str] = field(default_factory=Counter)  # By type, the questions shown in several orders.
    changed: Counter[str] = field(default_factory=Counter)  # Those whose most probable option differs among them.
    scoped: Counter[str] = field(default_factory=Counter)  # By question id, the answers that say if they are in scope.
    outside: Counter[str] = field(default_factory=Counter)  # Those that are not.
    remarks: dict[str, dict[str, None]] = field(default_factory=dict)  # By question id, the names of those given.

    @property
    def clean(self) -> list[Graded]:
        return [item for item in self.graded if item.clean]


def gather(predictions: Iterable[Prediction]) -> Results:
    results = Results()
    for line in predictions:
        results.rows += 1
        if "error" not in line:
            _add(results, line)
        else:
            results.failed += 1
            if len(results.failures) < LISTED_FAILURES:
                results.failures.append({key: line[key] for key in ("index", "id", "place")} | line["error"])
    results.graded.sort(key=lambda item: item.index)
    return results


def _add(results: Results, line: Prediction) -> None:
    response, suite = line["response"], f"{line['suite']}/{line['split']}"
    results.latency_ms[suite].append(line["latency_ms"])
    for series, part, key in (
        (results.input_tokens, "usage", "input_tokens"),
        (results.adapter_ms, "metadata", "adapter_elapsed_ms"),
    ):
        if isinstance(value := (response.get(part) or {}).get(key), int | float):
            series.append(value)
    results.warnings.update(warnings_of(response))
    for row in line["rows"]:
        results.questions += 1
        keys, logits = tuple(row["keys"]), _logits(response["answers"][row["question"]], row["keys"])
        if logits is not None and len(logits) > 1 and len(keys) > 1 and row["type"] != "score":
            results.rotated[row["type"]] += 1
            results.changed[row["type"]] += len(set(logits.argmax(1))) > 1
        results.remarks.setdefault(row["question"], {}).update(dict.fromkeys(remarks(line, row["question"])))
        if (outside := out_of_scope(line, row["question"])) is not None:
            results.scoped[row["question"]] += 1
            results.outside[row["question"]] += outside
        if row["label"] is not None:
            names = {name: row[name] for name in ("question", "type", "task", "source", "variant", "label")}
            p = np.array(row["p"])
            names |= {"suite": suite, "keys": keys, "logits": logits, "out_of_scope": bool(outside)}
            results.graded.append(Graded(line["index"], p=p / p.sum(), **names))


def _logits(answer: dict[str, Any], keys: list[str]) -> NDArray[np.float64] | None:
    """None where a server gives none, or gives them in a shape of its own."""
    try:
        logits = np.array([[rotation[key] for key in keys] for rotation in answer["logprobs"]], dtype=np.float64)
    except (KeyError, TypeError, ValueError):
        return None
    return logits if logits.size and np.isfinite(logits).all() else None
