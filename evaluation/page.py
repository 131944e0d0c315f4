"""report.html: one file with no script and no outside request."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from schema_head.data.records import Record, Row
from schema_head.evaluation.changes import CHANGES_FILE
from schema_head.evaluation.metrics import error_by_coverage, group, reliability
from schema_head.evaluation.results import Graded
from schema_head.evaluation.summaries import Report, Summary, comparison_summaries, counts, metric_table, summaries
from schema_head.protocol import Text

MISTAKES = 25
MATRIX_LABELS = 14  # With more, a matrix is unreadable, and the commonest confusions are listed.
CURVE_POINTS = 200

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("schema_head.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class _Confusion:
    task: str
    labels: list[str]  # Empty if they are too many for a matrix.
    pairs: Counter[tuple[str, str]]  # Gold, then predicted.
    totals: Counter[str]

    @property
    def mixups(self) -> list[tuple[tuple[str, str], int]]:
        return [(pair, count) for pair, count in self.pairs.most_common() if pair[0] != pair[1]][:MISTAKES]


def model_page(report: Report, items: Sequence[Graded], rows: Iterable[Row], more: Sequence[Summary] = ()) -> str:
    overall = report["overall"]
    parts = [name for name in ("tasks", "sources") if len(overall[name]) > (name == "sources")]
    errors = error_by_coverage(items)
    steps = np.linspace(0, len(items) - 1, min(len(items), CURVE_POINTS)).round().astype(int)
    return _TEMPLATES.get_template("model.html").render(
        title=report["model"]["model"],
        report=report,
        counts=counts(report),
        summaries=list(summaries(report, most_tasks=len(overall["tasks"]))),
        tables=[metric_table(f"By {name[:-1]}", overall[name]) for name in parts],
        more=more,
        bins=reliability(items),
        curve=[((step + 1) / len(items), errors[step]) for step in steps],
        confusions=[_confusion(task, own) for task, own in group(items, "task").items()],
        mistakes=_mistakes(items, rows),
    )


def comparison_page(comparison: Report, folders: Mapping[str, str]) -> str:
    tables = list(comparison_summaries(comparison))
    changes = {"rows": comparison["changed_rows"], "file": CHANGES_FILE}
    return _TEMPLATES.get_template("comparison.html").render(
        title="Comparison", summaries=tables, folders=folders, changes=changes
    )


def _confusion(task: str, items: Sequence[Graded]) -> _Confusion:
    pairs = Counter((item.keys[item.label], item.keys[item.predicted]) for item in items)
    used = {name for pair in pairs for name in pair}
    labels = [name for name in dict.fromkeys(key for item in items for key in item.keys) if name in used]
    totals = Counter(item.keys[item.label] for item in items)
    return _Confusion(task, labels if len(labels) <= MATRIX_LABELS else [], pairs, totals)


def _mistakes(items: Sequence[Graded], rows: Iterable[Row]) -> list[dict[str, Any]]:
    """Their text is read from the input again, so that a run never holds all of it."""
    worst = sorted((item for item in items if not item.correct), key=lambda item: -item.confidence)[:MISTAKES]
    wanted = {item.index for item in worst}
    numbered = zip(range(max(wanted, default=-1) + 1), rows, strict=False)
    records = {index: row for index, row in numbered if index in wanted and isinstance(row, Record)}
    shown = []
    for item in worst:
        record = records[item.index]
        question = record.request.questions[item.question]
        said, gold = (
            ": ".join(filter(None, (name, _text(question.options[name]))))
            for name in (item.keys[item.predicted], item.keys[item.label])
        )
        texts = {"state": _text(record.request.state), "instructions": _text(question.instructions)}
        shown.append({"item": item, "place": record.place, "said": said, "gold": gold, **texts})
    return shown


def _text(value: Text) -> str:
    return value or "" if isinstance(value, str | None) else json.dumps(value, indent=2, ensure_ascii=False)
