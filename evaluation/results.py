"""One pass over the predictions, keeping only what reports need: the labelled questions, and counts."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schema_head.evaluation.causes import Causes
from schema_head.evaluation.predictions import (
    Prediction,
    escalation_failed,
    is_blank,
    is_trained,
    option_names,
    out_of_scope,
    remarks,
)
from schema_head.model.remote.reader import routed_from
from schema_head.protocol import QuestionType
from schema_head.scoring.outcomes import warnings_of

LISTED_FAILURES = 100  # In report.json. predictions.jsonl has them all.
LISTED_UNSURE = 1000
NAMED_ROWS = 5  # For each warning.
NO_ANSWER = "(out of scope)"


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
    levels: tuple[str, ...] = ()  # A score's texts, in the order of `keys`.
    trained: bool = False  # Whether the model was trained on its row.
    routed: bool = False  # Whether another model answered, because the run's own could not read the row.

    @property
    def names(self) -> tuple[str, ...]:
        return self.levels or self.keys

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
        """The value that a threshold tests: the confidence, or -1 if out of scope, so that no threshold accepts it."""
        return -1.0 if self.out_of_scope else self.confidence

    @property
    def clean(self) -> bool:
        """Whether it counts toward the headline figures."""
        return self.variant == "clean" and self.source != "unknowable"


@dataclass
class Results:
    rows: int = 0
    failed: set[int] = field(default_factory=set)  # The rows' indices.
    unescalated: int = 0  # The rows on which a second model failed.
    questions: int = 0
    failures: list[dict[str, Any]] = field(default_factory=list)
    causes: Causes = field(default_factory=Causes)
    graded: list[Graded] = field(default_factory=list)
    latency_ms: dict[str, "array[float]"] = field(default_factory=lambda: defaultdict(lambda: array("d")))  # By suite.
    input_tokens: "array[float]" = field(default_factory=lambda: array("d"))
    adapter_ms: "array[float]" = field(default_factory=lambda: array("d"))
    warnings: Counter[str] = field(default_factory=Counter)
    warned: dict[str, list[str]] = field(default_factory=dict)  # By warning, the ids of its first rows.
    rotated: Counter[str] = field(default_factory=Counter)  # By type, the questions shown in several orders.
    changed: Counter[str] = field(default_factory=Counter)  # Those whose most probable option differs among them.
    scoped: Counter[str] = field(default_factory=Counter)  # By question id, the answers that say if they are in scope.
    outside: Counter[str] = field(default_factory=Counter)  # Those that are not.
    remarks: dict[str, dict[str, None]] = field(default_factory=dict)  # By question id, the names of those given.
    spread: dict[str, Counter[str]] = field(default_factory=dict)  # By question id, the answers that have no label.
    unsure: list[tuple[float, int, str]] = field(default_factory=list)  # A heap of those: -trust, -index, question id.

    @property
    def measured(self) -> list[Graded]:
        """The labelled answers, except on rows that the model was trained on, which would flatter it."""
        return [item for item in self.graded if not item.trained]

    @property
    def clean(self) -> list[Graded]:
        return [item for item in self.measured if item.clean]

    @property
    def mistakes(self) -> list[tuple[int, str]]:
        """The row and question of each wrong answer, the most confident first."""
        wrong = sorted((item for item in self.clean if not item.correct), key=lambda item: -item.confidence)
        return [(item.index, item.question) for item in wrong]

    @property
    def least_certain(self) -> list[tuple[int, str]]:
        return [(-index, key) for _, index, key in sorted(self.unsure, reverse=True)]


def left_out(rows: int, answered: Sequence[Sequence[Graded]], failed: Set[int]) -> dict[str, int]:
    """By cause, how many of the rows have no part in the headline. `answered` has each model's labelled answers."""
    trained = {item.index for items in answered for item in items if item.trained} - failed
    counted = set.intersection(*({(item.index, item.question) for item in items if item.clean} for items in answered))
    kept = {index for index, _ in counted} - trained
    return {"trained": len(trained), "failed": len(failed), "skipped": rows - len(kept) - len(trained) - len(failed)}


def gather(predictions: Iterable[Prediction]) -> Results:
    results = Results()
    for line in predictions:
        results.rows += 1
        if "error" not in line:
            _add(results, line)
        else:
            results.failed.add(line["index"])
            results.causes.add(line)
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
    for warning in dict.fromkeys(warnings_of(response)):
        results.warnings[warning] += 1
        if results.warnings[warning] <= NAMED_ROWS:
            results.warned.setdefault(warning, []).append(line["id"])
    results.unescalated += escalation_failed(response)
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
        p, names = np.array(row["p"]), option_names(line, row)
        if row["label"] is None:
            _add_unlabelled(results, line, row["question"], names, p)
        else:
            facts = {name: row[name] for name in ("question", "type", "task", "source", "variant", "label")}
            facts |= {"suite": suite, "keys": keys, "logits": logits, "out_of_scope": bool(outside)}
            facts |= {"levels": () if names == keys else names, "trained": is_trained(response)}
            facts |= {"routed": bool(routed_from(response))}
            results.graded.append(Graded(line["index"], p=p / p.sum(), **facts))


def _add_unlabelled(
    results: Results, line: Prediction, key: str, names: tuple[str, ...], p: NDArray[np.float64]
) -> None:
    if key not in results.spread:
        results.spread[key] = Counter(dict.fromkeys(names, 0))
    results.spread[key][NO_ANSWER if is_blank(line, key) else names[p.argmax()]] += 1
    keep = heapq.heappush if len(results.unsure) < LISTED_UNSURE else heapq.heappushpop
    doubt = bool(out_of_scope(line, key)) - float(p.max())  # What is out of scope comes first.
    keep(results.unsure, (doubt, -line["index"], key))


def _logits(answer: dict[str, Any], keys: list[str]) -> NDArray[np.float64] | None:
    """An answer's logits as [rotations, options]. None where a server gives none, or in a shape of its own."""
    try:
        logits = np.array([[rotation[key] for key in keys] for rotation in answer["logprobs"]], dtype=np.float64)
    except (KeyError, TypeError, ValueError):
        return None
    return logits if logits.size and np.isfinite(logits).all() else None
