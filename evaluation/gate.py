"""What a run adds when its graders pass or fail: rates, the gate, the baseline, and the files that show them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from schema_head.data.outputs import write_text
from schema_head.data.records import Row
from schema_head.evaluation import ci_files, cut_off, rates
from schema_head.evaluation.baseline import Baseline
from schema_head.evaluation.folder import JUNIT_FILE, SUMMARY_FILE, RunFolder
from schema_head.evaluation.graded_rows import GradedRow, graded_row
from schema_head.evaluation.grading import Grading
from schema_head.evaluation.listing import Listing, bounded
from schema_head.evaluation.predictions import read_predictions
from schema_head.evaluation.results import Graded
from schema_head.evaluation.verdicts import Report


@dataclass(frozen=True)
class Gate:
    grading: Grading
    least: Mapping[str, float]  # The --min-pass-rate of each grader that has one.
    baseline: Baseline | None

    def review(
        self, folder: RunFolder, report: dict[str, Any], labelled: Sequence[Graded], rows: Iterable[Row]
    ) -> Listing[GradedRow]:
        """Adds the rates to `report` and writes the files for CI. Returns the rows for the page, the worst first."""
        lines = partial(read_predictions, folder.predictions)
        marks = [rates.marks_of(line) for line in lines() if "response" in line]
        ranked, passing = rates.worst_first(marks), self.grading.passing
        report["graders"] = {name: rates.pass_rate(marks, key, self.least.get(name)) for name, key in passing.items()}
        report["graded_rows"], report["passing_rows"] = len(ranked), sum(not row.failures for row in ranked)
        for name, key in passing.items():
            own = [item for item in labelled if item.question == key]
            chances = [float(item.p[item.keys.index("true")]) for item in own]
            labels = [item.keys[item.label] == "true" for item in own]
            if found := cut_off.suggest(chances, labels, self.grading.cut_offs.get(name, 0.5)):
                report["graders"][name]["suggestion"] = found
        if self.baseline:
            report["baseline"] = self.baseline.compare(marks, passing)
        make = partial(graded_row, self.grading, _changes(report))
        worst = bounded([(row.index, "") for row in ranked], rows, [lines()], lambda row, _, own: make(row, own[0]))
        folder.write_report(JUNIT_FILE, partial(ci_files.write_junit, report=report, lines=lines))
        folder.write_report(SUMMARY_FILE, partial(write_text, text=ci_files.summary(report, worst.entries)))
        return worst


def suggestions(report: Report) -> list[str]:
    entries = report.get("graders", {}).items()
    return [cut_off.advice(name, entry["suggestion"]) for name, entry in entries if "suggestion" in entry]


def _changes(report: Report) -> dict[tuple[int, str], str]:
    return {
        (row["index"], name): note
        for name, entry in report.get("baseline", {}).get("graders", {}).items()
        for key, note in (("newly_failing", "newly fails"), ("newly_passing", "newly passes"))
        for row in entry[key]
    }
