"""A report's figures as small tables of text, which the terminal and the page both show."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from schema_head.evaluation.metrics import accuracy_interval
from schema_head.evaluation.verdicts import Report

_TAGS_NOTE = (
    "F1 balances the tags that are missed against those that are wrongly given. Micro counts every use of a tag "
    "alike, and macro every tag. Trust these over accuracy, which counts each absent tag as a right answer."
)
_SCOPE_NOTE = "A flagged text is unlike the rows that the model was trained on. Expect about 5% of rows like those."


@dataclass(frozen=True)
class Summary:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    notes: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()  # Those of the glossary that a page explains under it.


def counts(report: Report) -> str:
    return (
        f"{report['successful_requests']} of {report['requested_records']} rows scored; "
        f"{report['labelled_questions']} of their {report['requested_questions']} questions have a label."
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def as_code(text: str) -> str:
    """Markdown that shows any text as it is."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def metric_table(title: str, groups: Mapping[str, Mapping[str, Any]], types: Iterable[str] = ()) -> Summary:
    rows = []
    for name, m in groups.items():
        low, high = accuracy_interval(m["acc"], m["n"])
        accuracy = f"{m['acc']:.1%}", f"{low:.1%} to {high:.1%}"
        rows.append((name, str(m["n"]), *accuracy, f"{m['mean_conf']:.1%}", f"{m['ece']:.3f}", f"{m['nll']:.3f}"))
    terms = "95% interval", "Confidence", "ECE", "NLL"
    return Summary(title, ("", "Answers", "Accuracy", *terms), rows, terms=(*terms, *types))


def label_table(labels: Report) -> Summary:
    rows = [
        (name, str(one["n"]), str(one["answered"]), *(share(one[key]) for key in ("precision", "recall", "f1")))
        for name, one in labels.items()
    ]
    return Summary("", ("Label", "Rows", "Times answered", "Precision", "Recall", "F1"), rows)


def spread_table(task: str, answers: Counter[str]) -> Summary:
    total = answers.total()
    rows = [(name, str(count), share(count / total)) for name, count in answers.most_common()]
    return Summary(task, ("Answer", "Rows", "Share"), rows)


def threshold_row(name: str, entry: Report) -> tuple[str, ...]:
    if entry["threshold"] is None:
        return name, str(entry["rows"]), "none", "", ""
    return name, str(entry["rows"]), f"{entry['threshold']:g}", share(entry["coverage"]), share(entry["observed_error"])


def threshold_table(found: Report, rows: Sequence[tuple[str, ...]], notes: Sequence[str] = ()) -> Summary:
    if not all(row[3] for row in rows):
        needed = f"It takes about {found['rows_needed']} confident rows without an error, and more with errors."
        notes = [f"none: the data cannot support a threshold. {needed}", *notes]
    title = (
        f"Threshold for at most {100 * found['max_error']:g}% error, with {found['confidence_level']:.0%} confidence"
    )
    return Summary(title, ("", "Rows", "Threshold", "Needs no check", "Error seen"), rows, tuple(notes))


def summaries(report: Report, most_tasks: int) -> Iterator[Summary]:
    overall = report["overall"]
    if tags := report.get("tags"):
        row = tags["column"], str(tags["rows"]), str(tags["tags"]), f"{tags['micro_f1']:.1%}", f"{tags['macro_f1']:.1%}"
        yield Summary("Tags", ("", "Rows", "Tags", "Micro F1", "Macro F1"), [row], (_TAGS_NOTE,))
    if overall["clean"]["n"]:
        types = overall["types"] if len(overall["types"]) > 1 else {}
        yield metric_table("Results", {"all": overall["clean"], **types}, types)
    if scopes := report.get("out_of_scope"):
        flagged = [(key, str(s["n"]), str(s["flagged"]), f"{s['flagged'] / s['n']:.1%}") for key, s in scopes.items()]
        yield Summary("Out of scope", ("", "Rows", "Flagged", "Share"), flagged, (_SCOPE_NOTE,))
    if report["rotation"]:
        rows = [(kind, str(r["n"]), f"{r['flip_rate']:.1%}") for kind, r in report["rotation"].items()]
        title = "How often rotating the options changes the answer"
        yield Summary(title, ("", "Answers", "Changed"), rows, terms=tuple(report["rotation"]))
    if "threshold" in report:
        yield _thresholds(report, most_tasks)
    if "calibration" in report:
        yield _calibration(report["calibration"])


def _thresholds(report: Report, most_tasks: int) -> Summary:
    found = report["threshold"]
    entries = [("all", found["overall"]), *(found["tasks"].items() if 1 < len(found["tasks"]) <= most_tasks else ())]
    notes = ["These hold for the old temperatures. Run again with --temperature-file for the new ones."]
    calibrated = report.get("calibration", {}).get("types")
    return threshold_table(found, [threshold_row(*pair) for pair in entries], notes if calibrated else ())


def _calibration(fitted: Report) -> Summary:
    rows = []
    for kind, e in fitted["types"].items():
        changes = (f"{e['before'][m]:.3f} to {e['after'][m]:.3f}" for m in ("ece", "nll"))
        rows.append((kind, str(e["before"]["n"]), f"{e['temperature']:g}", *changes))
    title = "Calibration, before and after, on rows that were not fitted"
    header = "", "Answers", "Temperature", "ECE", "NLL"
    return Summary(title, header, rows, tuple(fitted["warnings"]), ("ECE", "NLL", *fitted["types"]))
