"""How often the user's system passes each grader: the figures, their tables, and the sentences that sum them up."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from schema_head.evaluation.metrics import accuracy_interval
from schema_head.evaluation.predictions import Prediction, parts_of
from schema_head.evaluation.summaries import Summary, share
from schema_head.evaluation.verdicts import Report


@dataclass(frozen=True, slots=True)
class Marks:
    """A row's verdicts, without its text."""

    index: int
    id: str
    p: Mapping[str, float]  # Of passing, by question id.
    lacks: Mapping[str, str]  # By question id, the field for want of which it was skipped.
    own_id: str | None  # These three are hashes, by which a baseline finds the row.
    question: str | None
    digests: tuple[str, ...]
    reused: int

    def passes(self, key: str) -> bool:
        return self.p[key] > 0.5

    @property
    def failures(self) -> int:
        return sum(not self.passes(key) for key in self.p)


def marks_of(line: Prediction) -> Marks:
    parts, row = parts_of(line), line["response"]["metadata"].get("x_row", {})
    facts = [part.facts for part in parts.values()]
    return Marks(
        line["index"],
        line["id"],
        {key: part.answer["noul"] for key, part in parts.items() if part.answer and "noul" in part.answer},
        {key: part.facts["lacks"] for key, part in parts.items() if not part.answer},
        row.get("id"),
        row.get("question"),
        tuple(sorted(one["of"] for one in facts if "of" in one)),
        sum("reused" in one for one in facts),
    )


def worst_first(rows: Iterable[Marks]) -> list[Marks]:
    """The rows that have a verdict: those that fail the most graders first, and then by their lowest probability."""
    return sorted((row for row in rows if row.p), key=lambda row: (-row.failures, min(row.p.values())))


def pass_rate(rows: Sequence[Marks], key: str, least: float | None) -> dict[str, Any]:
    """A grader's entry in report.json. `least` is its --min-pass-rate, which is not met if no row was graded."""
    verdicts = [row.passes(key) for row in rows if key in row.p]
    rate = sum(verdicts) / len(verdicts) if verdicts else None
    lacking = Counter(row.lacks[key] for row in rows if key in row.lacks)
    return {
        "question": key,
        "graded": len(verdicts),
        "passed": sum(verdicts),
        "skipped": lacking.total(),
        "skipped_without": dict(lacking),
        "pass_rate": rate,
        "interval": None if rate is None else list(accuracy_interval(rate, len(verdicts))),
        **({} if least is None else {"min_pass_rate": least, "met": rate is not None and rate >= least}),
    }


def shortfall(name: str, entry: Report) -> str | None:
    if entry.get("met", True):
        return None
    wanted = f"--min-pass-rate {entry['min_pass_rate']:g}"
    if not entry["graded"]:
        return f"{name} graded no row, so {wanted} is not met."
    return f"{name} passes {entry['passed']:,} of {entry['graded']:,} rows, {entry['pass_rate']:.1%}: below {wanted}."


def shortfalls(report: Report) -> dict[str, str]:
    return {name: text for name, entry in report["graders"].items() if (text := shortfall(name, entry))}


def outcome(report: Report) -> Iterator[str]:
    """Sentences on how the user's system did, with the headline first."""
    graders, (passed, graded) = report["graders"], (report[f"{name}_rows"] for name in ("passing", "graded"))
    whom = next(iter(graders)) if len(graders) == 1 else "every grader that read them"
    yield f"{passed:,} of {graded:,} rows pass {whom}." if graded else "No row could be graded."
    if missed := shortfalls(report):
        yield (
            f"The gate fails. {' '.join(missed.values())}"
            if len(missed) == 1
            else f"The gate fails for {', '.join(missed)}."
        )
    elif any("met" in entry for entry in graders.values()):
        yield "The gate is met."
    if report["errors"]:
        yield f"{report['errors']:,} more could not be graded, and count in no rate."
    if "baseline" in report:
        yield from _changes(report["baseline"])


def _changes(baseline: Report) -> Iterator[str]:
    clear = {name: one for name, one in baseline["graders"].items() if one["beyond_chance"]}
    for name, one in clear.items():
        worse, better = len(one["newly_failing"]), len(one["newly_passing"])
        counts = f"{worse:,} rows newly fail, and {better:,} newly pass"
        yield f"{name} is {'worse' if worse > better else 'better'} than in the baseline, beyond chance: {counts}."
    if not baseline["matched_rows"]:
        yield "No row has the id or the question of a row of the baseline, so nothing is compared."
    elif not clear:
        yield "No change from the baseline is beyond chance."


def tables(report: Report) -> Iterator[Summary]:
    graders = report["graders"]
    gated = any("met" in entry for entry in graders.values())
    header = "", "Graded", "Passed", "Pass rate", "95% interval", "Skipped", *["Gate"] * gated
    notes = [
        f"{name} skipped {count:,} of the rows, which have no {field}."
        for name, entry in graders.items()
        for field, count in entry["skipped_without"].items()
    ]
    yield Summary("Pass rates", header, [_rates(*pair)[: len(header)] for pair in graders.items()], tuple(notes))
    if baseline := report.get("baseline"):
        header = "", "Rows", "Before", "Now", "Newly fail", "Newly pass", "Beyond chance"
        notes = [
            f"{baseline['matched_rows']:,} rows are in both runs, {baseline['new_rows']:,} are new, and "
            f"{baseline['missing_rows']:,} are gone. {baseline['reused_verdicts']:,} verdicts on unchanged rows were "
            "not asked for again.",
            *(
                f"{name} is not compared: the baseline lacks it, or asked it otherwise."
                for name in baseline["not_compared"]
            ),
        ]
        rows = [_changed(*pair) for pair in baseline["graders"].items()]
        yield Summary("Against the baseline", header, rows, tuple(notes))


def _rates(name: str, entry: Report) -> tuple[str, ...]:
    interval = " to ".join(f"{end:.0%}" for end in entry["interval"] or ())
    gate = f"{100 * entry['min_pass_rate']:g}%: {'met' if entry['met'] else 'MISSED'}" if "met" in entry else ""
    return (
        name,
        str(entry["graded"]),
        str(entry["passed"]),
        share(entry["pass_rate"]),
        interval,
        str(entry["skipped"]),
        gate,
    )


def _changed(name: str, entry: Report) -> tuple[str, ...]:
    count = entry["compared"]
    rates = (share(entry[f"passed_{when}"] / count if count else None) for when in ("before", "now"))
    changes = (str(len(entry[f"newly_{how}"])) for how in ("failing", "passing"))
    return name, str(count), *rates, *changes, "yes" if entry["beyond_chance"] else "no"


def changed_rows(report: Report, most: int) -> Iterator[tuple[str, list[str], int]]:
    """For each grader and direction: a heading, the ids of the first rows that changed so, and how many more did."""
    for name, entry in report.get("baseline", {}).get("graders", {}).items():
        for key, verb in (("newly_failing", "fail"), ("newly_passing", "pass")):
            if rows := entry[key]:
                yield f"Newly {verb} {name}", [row["id"] for row in rows[:most]], len(rows[most:])
