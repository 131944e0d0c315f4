"""What a report comes to, in a few plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from schema_head.evaluation.metrics import accuracy_interval

Report = Mapping[str, Any]

ASK_FOR_THRESHOLD = (
    "To learn which answers need no check, run the same command with --max-error 0.05, or with the share of errors "
    "that you can bear. Nothing is scored again."
)


def _unit(report: Report) -> str:
    """What the figures count: rows, if each has one labelled question."""
    return "rows" if report["overall"]["clean"]["n"] == report["labelled_rows"] else "answers"


def outcome(report: Report) -> Iterator[str]:
    """The first sentence is the headline."""
    name, clean, scored = report["model"]["model"], report["overall"]["clean"], report["successful_requests"]
    if not scored:
        yield "No row could be scored, so there are no answers."
    elif not clean["n"]:
        yield f"{name} answered {scored:,} of {report['requested_records']:,} rows."
        yield "Without labels, how often it is right is unknown."
    elif tags := report.get("tags"):
        yield f"{name} finds the tags of {tags['rows']:,} rows with a micro F1 of {tags['micro_f1']:.1%}."
    else:
        low, high = accuracy_interval(clean["acc"], clean["n"])
        right = round(clean["acc"] * clean["n"])
        yield f"{name} is right on {right:,} of {clean['n']:,} {_unit(report)}: {clean['acc']:.1%}."
        commonest = sum(max(label["n"] for label in labels.values()) for labels in report["labels"].values())
        yield (
            f"On more data of this kind, expect {low:.0%} to {high:.0%}. Always giving the commonest label would "
            f"get {commonest / clean['n']:.0%}."
        )


def threshold(report: Report) -> Iterator[str]:
    """The first sentence is the headline. There is none if no threshold was asked for."""
    if "threshold" not in report or not report["overall"]["clean"]["n"]:
        return
    found, unit = report["threshold"], _unit(report)
    entry, budget = found["overall"], f"{100 * found['max_error']:g}%"
    if entry["threshold"] is not None:
        total = report["overall"]["clean"]["n"]
        accepted = round(entry["coverage"] * total)
        yield f"{accepted:,} of {total:,} {unit} need no check at threshold {entry['threshold']:g}."
        unless = ", and that are not out of scope" * ("out_of_scope" in report)
        yield (
            f"Accept the answers whose top probability is at least that{unless}. With "
            f"{found['confidence_level']:.0%} confidence, at most {budget} of them are wrong. Check the others."
        )
        return
    yield f"No threshold is shown to keep the errors within {budget}, so check every answer for now."
    if entry["rows"] < (needed := found["rows_needed"]):
        yield f"Label more rows: it takes at least {needed:,}, and there are {entry['rows']:,}. Or raise --max-error."
    else:
        yield "Raise --max-error, label more rows, try another model, or teach one your labels with train-head."
    if own := [task for task, one in found["tasks"].items() if one["threshold"] is not None]:
        yield f"Of the questions, {len(own):,} can have a threshold of their own."


def winner(comparison: Report) -> Iterator[str]:
    """The first sentence is the headline. Rows that a model was trained on have no say in it."""
    if not comparison["n"]:
        yield "No labelled question was answered by every model, so which is better is unknown."
    elif (fair := comparison.get("untrained")) is None:
        yield _lead(comparison)
    else:
        yield _lead(fair) if fair["n"] else "These rows cannot say which model is better."
        yield (
            f"Caution: {comparison['n'] - fair['n']:,} of the {comparison['n']:,} answers are about rows that a model "
            "was trained on, which flatters it. This verdict leaves them out, but the tables count them unless they "
            "say otherwise. Compare on new rows."
        )


def _lead(comparison: Report) -> str:
    models = comparison["models"]
    best, second, *_ = sorted(models, key=lambda name: -models[name]["acc"])
    low, high = next(
        pair["acc"]["interval"] for pair in comparison["pairs"] if {pair["model"], pair["against"]} == {best, second}
    )
    figures = f"{models[best]['acc']:.1%} against {models[second]['acc']:.1%} of {comparison['n']:,} answers"
    if low <= 0 <= high:
        return f"These rows do not tell {best} and {second} apart: {figures} are right."
    return f"{best} is right more often than {second}: {figures}."
