"""A comparison's figures as small tables of text."""

from collections.abc import Iterator, Mapping

from schema_head.evaluation.comparison import KEPT_GAIN
from schema_head.evaluation.summaries import Summary, metric_table, share, threshold_row, threshold_table
from schema_head.evaluation.verdicts import Report


def headline_tables(comparison: Report, reports: Mapping[str, Report]) -> Iterator[Summary]:
    if not comparison["n"]:
        return
    yield metric_table("On the questions that every model answered", comparison["models"])
    yield _differences(comparison)
    if found := {name: report["threshold"] for name, report in reports.items() if "threshold" in report}:
        rows = [threshold_row(name, one["overall"]) for name, one in found.items()]
        note = "An answer needs no check if its top probability is at least its model's threshold."
        yield threshold_table(next(iter(found.values())), rows, [note])
    if "escalation" in comparison:
        yield _escalation(comparison["escalation"], *comparison["models"])


def by_question(comparison: Report) -> Summary:
    names = list(comparison["models"])
    rows = [
        (
            task,
            str(one["n"]),
            *(share(right / one["n"]) for right in one["right"].values()),
            *map(str, one["only"].values()),
        )
        for task, one in comparison["tasks"].items()
    ]
    note = "How often each model is right, and on how many answers it is the only one."
    return Summary("By question", ("", "Answers", *names, *(f"Only {name}" for name in names)), rows, (note,))


def by_label(comparison: Report) -> Iterator[Summary]:
    """A table for each task, of each model's F1 on each gold label, with the widest gaps first."""
    first, *others = by_model = comparison["labels"]
    for task in comparison["tasks"]:
        counts = {name: one["n"] for name, one in next(iter(by_model.values()))[task].items() if one["n"]}
        f1 = {name: [own[task].get(name, {}).get("f1", 0) for own in by_model.values()] for name in counts}
        gaps = {name: max(values) - min(values) for name, values in f1.items()}
        rows = [
            (name, str(counts[name]), *map(share, f1[name]), *(f"{one - f1[name][0]:+.1%}" for one in f1[name][1:]))
            for name in sorted(gaps, key=lambda name: -gaps[name])
        ]
        header = *(f"F1 of {name}" for name in by_model), *(f"{name} minus {first}" for name in others)
        yield Summary(task, ("Label", "Rows", *header), rows)


def _differences(comparison: Report) -> Summary:
    def span(entry: Report, style: str) -> str:
        return f"{entry['difference']:{style}} ({entry['interval'][0]:{style}} to {entry['interval'][1]:{style}})"

    rows = [
        (f"{pair['model']} minus {pair['against']}", span(pair["acc"], "+.1%"), span(pair["nll"], "+.3f"))
        for pair in comparison["pairs"]
    ]
    note = "Where an interval includes 0, these rows do not tell the two models apart."
    return Summary("Paired differences, with 95% intervals", ("", "Accuracy", "NLL"), rows, (note,), ("NLL",))


def _escalation(found: Report, first: str, second: str) -> Summary:
    rows = [(f"{step['below']:g}", share(step["share"]), share(step["acc"])) for step in found["steps"]]
    note = f"Asking {second} as well gains nothing on these rows."
    if obstacle := found.get("obstacle"):
        note = f"These runs cannot tell what it would give: {obstacle}. To measure it, run with --escalate-to."
    elif found["suggested"] is not None:
        note = (
            f"Suggested: --escalate-below {found['suggested']:g}, the lowest value that keeps {KEPT_GAIN:.0%} of the "
            "gain. It was chosen on these rows, so it may do a little worse on others."
        )
    return Summary("Escalating from the first model to the second", ("Below", "Escalated", "Accuracy"), rows, (note,))
