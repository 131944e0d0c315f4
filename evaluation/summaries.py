"""A report's figures as small tables of text, which the terminal and the page both show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from schema_head.evaluation.comparison import KEPT_GAIN
from schema_head.evaluation.metrics import accuracy_interval

Report = Mapping[str, Any]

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


def counts(report: Report) -> str:
    return (
        f"{report['successful_requests']} of {report['requested_records']} rows scored; "
        f"{report['labelled_questions']} of their {report['requested_questions']} questions have a label."
    )


def metric_table(title: str, groups: Mapping[str, Mapping[str, Any]]) -> Summary:
    rows = []
    for name, m in groups.items():
        low, high = accuracy_interval(m["acc"], m["n"])
        accuracy = f"{m['acc']:.1%}", f"{low:.1%} to {high:.1%}"
        rows.append((name, str(m["n"]), *accuracy, f"{m['mean_conf']:.1%}", f"{m['ece']:.3f}", f"{m['nll']:.3f}"))
    return Summary(title, ("", "Questions", "Accuracy", "95% interval", "Confidence", "ECE", "NLL"), rows)


def summaries(report: Report, most_tasks: int) -> Iterator[Summary]:
    overall = report["overall"]
    if tags := report.get("tags"):
        row = tags["column"], str(tags["rows"]), str(tags["tags"]), f"{tags['micro_f1']:.1%}", f"{tags['macro_f1']:.1%}"
        yield Summary("Tags", ("", "Rows", "Tags", "Micro F1", "Macro F1"), [row], (_TAGS_NOTE,))
    if overall["clean"]["n"]:
        types = overall["types"] if len(overall["types"]) > 1 else {}
        yield metric_table("Results", {"all": overall["clean"], **types})
    if scopes := report.get("out_of_scope"):
        flagged = [(key, str(s["n"]), str(s["flagged"]), f"{s['flagged'] / s['n']:.1%}") for key, s in scopes.items()]
        yield Summary("Out of scope", ("", "Rows", "Flagged", "Share"), flagged, (_SCOPE_NOTE,))
    if report["rotation"]:
        rows = [(kind, str(r["n"]), f"{r['flip_rate']:.1%}") for kind, r in report["rotation"].items()]
        yield Summary("How often rotating the options changes the answer", ("", "Questions", "Changed"), rows)
    if "threshold" in report:
        yield _thresholds(report, most_tasks)
    if "calibration" in report:
        yield _calibration(report["calibration"])


def _thresholds(report: Report, most_tasks: int) -> Summary:
    found, level = report["threshold"], report["threshold"]["confidence_level"]
    entries = [("all", found["overall"]), *(found["tasks"].items() if 1 < len(found["tasks"]) <= most_tasks else ())]
    rows = [
        (name, str(e["rows"]), "none", "", "")
        if e["threshold"] is None
        else (name, str(e["rows"]), f"{e['threshold']:g}", f"{e['coverage']:.1%}", f"{e['observed_error']:.1%}")
        for name, e in entries
    ]
    unless = ", unless it is out of scope" * ("out_of_scope" in report)
    notes = [f"Accept an answer when its top probability is at least the threshold{unless}."] * any(r[3] for r in rows)
    if not all(row[3] for row in rows):
        notes.append(
            f"none: the data cannot support a threshold. It takes about {found['rows_needed']} confident rows "
            "without an error, and more with errors."
        )
    if report.get("calibration", {}).get("types"):
        notes.append("These hold for the old temperatures. Run again with --temperature-file for the new ones.")
    title = f"Threshold for at most {100 * found['max_error']:g}% error, with {level:.0%} confidence"
    return Summary(title, ("", "Rows", "Threshold", "Covers", "Error seen"), rows, tuple(notes))


def _calibration(fitted: Report) -> Summary:
    rows = []
    for kind, e in fitted["types"].items():
        changes = (f"{e['before'][m]:.3f} to {e['after'][m]:.3f}" for m in ("ece", "nll"))
        rows.append((kind, str(e["before"]["n"]), f"{e['temperature']:g}", *changes))
    title = "Calibration, before and after, on rows that were not fitted"
    return Summary(title, ("", "Questions", "Temperature", "ECE", "NLL"), rows, tuple(fitted["warnings"]))


def comparison_summaries(comparison: Report) -> Iterator[Summary]:
    if not comparison["n"]:
        return
    yield metric_table("On the questions that every model answered", comparison["models"])

    def span(entry: Report, style: str) -> str:
        return f"{entry['difference']:{style}} ({entry['interval'][0]:{style}} to {entry['interval'][1]:{style}})"

    rows = [
        (f"{pair['model']} minus {pair['against']}", span(pair["acc"], "+.1%"), span(pair["nll"], "+.3f"))
        for pair in comparison["pairs"]
    ]
    note = "Where an interval includes 0, these rows do not tell the two models apart."
    yield Summary("Paired differences, with 95% intervals", ("", "Accuracy", "NLL"), rows, (note,))
    if "escalation" in comparison:
        yield _escalation(comparison["escalation"], *comparison["models"])


def _escalation(found: Report, first: str, second: str) -> Summary:
    rows = [(f"{step['below']:g}", f"{step['share']:.1%}", f"{step['acc']:.1%}") for step in found["steps"]]
    note = f"Asking {second} as well gains nothing on these rows."
    if found["suggested"] is not None:
        note = (
            f"Suggested: --escalate-below {found['suggested']:g}, the lowest value that keeps {KEPT_GAIN:.0%} of the "
            "gain. It was chosen on these rows, so it may do a little worse on others."
        )
    return Summary("Escalating from the first model to the second", ("Below", "Escalated", "Accuracy"), rows, (note,))
