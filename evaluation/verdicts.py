"""Sums up a report in a few plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from schema_head.evaluation.metrics import accuracy_interval

Report = Mapping[str, Any]

FEWEST_DECIDING_ROWS = 6  # Fewer all favour one model by luck more than 5% of the time.
ASK_FOR_THRESHOLD = (
    "To learn which answers need no check, run the same command with --max-error 0.05, or with the share of errors "
    "that you can bear. Nothing is scored again."
)


_CAUSES = {
    "trained": "{:,} that a model was trained on, which would flatter it",
    "failed": "{:,} that could not be scored",
    "skipped": "{:,} with no label that counts",
}


def _but(left_out: Mapping[str, int], rows: int) -> str:
    """The end of a headline, which says so if most of the rows have no part in it."""
    count = sum(left_out.values())
    return f", but {count:,} of the {rows:,} rows are left out." if 2 * count > rows else "."


def _causes(left_out: Mapping[str, int], rows: int) -> Iterator[str]:
    """A sentence on why rows are left out, if most are or if a model was trained on any."""
    if left_out["trained"] or 2 * sum(left_out.values()) > rows:
        causes = "; ".join(_CAUSES[cause].format(count) for cause, count in left_out.items() if count)
        yield f"Rows left out of the figures: {causes}."


def _unit(report: Report) -> str:
    """The word for what the figures count: rows, if each has one labelled question, and otherwise answers."""
    return "rows" if report["overall"]["clean"]["n"] == report["labelled_rows"] else "answers"


def outcome(report: Report) -> Iterator[str]:
    """Sentences on how well one model did, with the headline first."""
    name, clean, scored = report["model"]["model"], report["overall"]["clean"], report["successful_requests"]
    left_out, rows = report["left_out"], report["requested_records"]
    if not scored:
        yield "No row could be scored, so there are no answers."
    elif not clean["n"] and not left_out["trained"]:
        yield f"{name} answered {scored:,} of {rows:,} rows."
        yield "Without labels, how often it is right is unknown."
    else:
        yield from _accuracy(report, _but(left_out, rows))
        yield from _causes(left_out, rows)
    if failed := report.get("failed_escalations"):
        yield (
            f"The second model failed on {failed:,} of the rows, so the first model's answers count there. "
            "The same command asks those rows again."
        )


def _accuracy(report: Report, end: str) -> Iterator[str]:
    name, clean = report["model"]["model"], report["overall"]["clean"]
    if not clean["n"]:
        yield f"These rows cannot say how often {name} is right. Measure it on rows that it was not trained on."
    elif tags := report.get("tags"):
        yield f"{name} finds the tags of {tags['rows']:,} rows with a micro F1 of {tags['micro_f1']:.1%}{end}"
    else:
        low, high = accuracy_interval(clean["acc"], clean["n"])
        right = round(clean["acc"] * clean["n"])
        yield f"{name} is right on {right:,} of {clean['n']:,} {_unit(report)}: {clean['acc']:.1%}{end}"
        commonest = sum(max(label["n"] for label in labels.values()) for labels in report["labels"].values())
        yield (
            f"On more data like the rows that count, expect {low:.0%} to {high:.0%}. Always giving the commonest "
            f"label would get {commonest / clean['n']:.0%}."
        )


def threshold(report: Report) -> Iterator[str]:
    """Sentences on the threshold, with the headline first. There are none if no threshold was asked for."""
    if "threshold" not in report or not report["overall"]["clean"]["n"]:
        return
    found, unit = report["threshold"], _unit(report)
    entry, budget = found["overall"], f"{100 * found['max_error']:g}%"
    if entry["threshold"] is not None:
        total = report["overall"]["clean"]["n"]
        accepted = round(entry["coverage"] * total)
        end = _but(report["left_out"], report["requested_records"])
        yield f"{accepted:,} of {total:,} {unit} need no check at threshold {entry['threshold']:g}{end}"
        unless = ", and that are not out of scope" * ("out_of_scope" in report)
        yield (
            f"Accept the answers whose top probability is at least that{unless}. With "
            f"{found['confidence_level']:.0%} confidence, at most {budget} of them are wrong. Check the others."
        )
        yield f"This holds only for {_setup(report['model'])}."
        if report.get("calibration", {}).get("types"):
            yield "It does not hold for the new temperatures: find it again with --temperature-file and a new --output."
        return
    yield f"No threshold is shown to keep the errors within {budget}, so check every answer for now."
    if entry["rows"] < (needed := found["rows_needed"]):
        yield f"Label more rows: it takes at least {needed:,}, and there are {entry['rows']:,}. Or raise --max-error."
    else:
        yield "Raise --max-error, label more rows, try another model, or teach one your labels with train-head."
    if own := [task for task, one in found["tasks"].items() if one["threshold"] is not None]:
        yield f"Of the questions, {len(own):,} can have a threshold of their own."


def _setup(model: Report) -> str:
    """Describes a model by all that a threshold depends on: weights, precision, temperatures and escalation."""
    temperatures = ", ".join(f"{kind} {value}" for kind, value in model["temperatures"].items())
    text: str = model["model"] + (f" ({model['fingerprint']})" if model["fingerprint"] else "")
    text += f" in {model['dtype']}" if "dtype" in model else ""
    text += f" with the temperatures {temperatures}" if temperatures else " with no temperatures"
    if second := model.get("escalation"):
        text += f", escalating below {second.get('below')} to "
        text += _setup(second) if "fingerprint" in second else "the same server"
    return text


def winner(comparison: Report) -> Iterator[str]:
    """Sentences on which of the compared models is better, with the headline first."""
    left_out, rows = comparison["left_out"], comparison["rows"]
    if comparison["n"]:
        yield _lead(comparison) + _but(left_out, rows)
    elif left_out["trained"]:
        yield "These rows cannot say which model is better. Compare on rows that no model was trained on."
    else:
        yield "No labelled question was answered by every model, so which is better is unknown."
    yield from _causes(left_out, rows)


def _lead(comparison: Report) -> str:
    models = comparison["models"]
    best, second, *_ = sorted(models, key=lambda name: -models[name]["acc"])
    pair = next(pair for pair in comparison["pairs"] if {pair["model"], pair["against"]} == {best, second})
    low, high = pair["acc"]["interval"]
    figures = f"{models[best]['acc']:.1%} against {models[second]['acc']:.1%} of {comparison['n']:,} answers"
    if low <= 0 <= high or pair["deciding_rows"] < FEWEST_DECIDING_ROWS:
        return f"These rows do not tell {best} and {second} apart: {figures} are right"
    return f"{best} is right more often than {second}: {figures}"
