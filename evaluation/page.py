"""Renders report.html: one file that makes no outside request. Its script only sorts, filters and folds."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from schema_head.evaluation import comparison_tables, drift, rates, summaries, verdicts
from schema_head.evaluation.gate import suggestions
from schema_head.evaluation.glossary import GLOSSARY
from schema_head.evaluation.graded_rows import GradedRow
from schema_head.evaluation.labels import confusions
from schema_head.evaluation.listing import Entry, Lister, Listing
from schema_head.evaluation.metrics import error_by_coverage, group, reliability
from schema_head.evaluation.results import Graded, Results
from schema_head.evaluation.summaries import Summary
from schema_head.evaluation.verdicts import Report

MATRIX_LABELS = 14  # With more, a matrix is unreadable, and the commonest confusions are listed.
MATRIX_CHARACTERS = 60  # With longer names in all, its columns are headed by numbers.
CURVE_POINTS = 200
CHANGED_ROWS = 200  # Whose ids are given, for each grader.
QUESTIONS = 100  # That get a section each.
LISTED_HEADINGS = 4  # With fewer, a page needs no contents.

_HEADING = re.compile(r'<h2(?: id="([\w-]+)")?>(.*?)</h2>')

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("schema_head.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["count"] = "{:,}".format
_TEMPLATES.filters["counted"] = summaries.counted
_TEMPLATES.filters["percent"] = summaries.share


@dataclass(frozen=True)
class Origin:
    """What a page says of its data, and what it advises."""

    data: Sequence[str]  # The files' names.
    sought: Sequence[str] = ()  # Where labels were looked for in vain.
    next_step: str = verdicts.ASK_FOR_THRESHOLD
    said: Sequence[str] = ()  # Further sentences for the verdict.
    has_files: bool = True  # Whether report.json and predictions.jsonl stand beside the page.


@dataclass(frozen=True)
class _Question:
    title: str
    labels: Summary
    names: list[str]  # Empty if they are too many for a matrix.
    pairs: Counter[tuple[str, str]]  # Gold, then answered.

    @property
    def numbered(self) -> bool:
        return sum(map(len, self.names)) > MATRIX_CHARACTERS

    @cached_property
    def mixups(self) -> Summary:
        rows = [(*pair, str(count)) for pair, count in self.pairs.most_common() if pair[0] != pair[1]]
        return Summary("", ("Label", "Answer given", "Times"), rows)


def model_page(report: Report, results: Results, lister: Lister, origin: Origin) -> str:
    return _render("model.html", origin, **_model_parts(report, results, lister))


def training_page(report: Report, results: Results, lister: Lister, origin: Origin, **own: object) -> str:
    """A model's page on its held-out rows. `own` has the `reviews`, and any parts that training words itself."""
    return _render("training.html", origin, **_model_parts(report, results, lister) | own)


def grading_page(report: Report, results: Results, lister: Lister, origin: Origin, worst: Listing[GradedRow]) -> str:
    """A model's page with the user's system first. The graders' own accuracy follows, if there are labels."""
    rated = {entry["question"] for entry in report["graders"].values()}
    parts = _model_parts(report, results, lister)
    parts |= {"title": "Graded answers", "spreads": [table for table in parts["spreads"] if table.title not in rated]}
    return _render(
        "grading.html",
        origin,
        **parts,
        system=list(rates.outcome(report)),
        rates=list(rates.tables(report)),
        changes=list(rates.changed_rows(report, CHANGED_ROWS)),
        worst=worst,
        suggestions=suggestions(report),
    )


def _model_parts(report: Report, results: Results, lister: Lister) -> dict[str, Any]:
    overall, items = report["overall"], results.clean
    unlabelled = sum(counts.total() for counts in results.spread.values())
    errors = error_by_coverage(items, "trust")
    steps = np.linspace(0, len(items) - 1, min(len(items), CURVE_POINTS)).round().astype(int)
    by_task = list(group(items, "task").items())[:QUESTIONS]
    parts = {"By question": overall["tasks"], "By source": overall["sources"]}
    return {
        "title": report["model"]["model"],
        "report": report,
        "counts": summaries.counts(report),
        "outcome": list(verdicts.outcome(report)),
        "threshold": list(verdicts.threshold(report)),
        "drift": list(drift.outcome(report)),
        "summaries": [*drift.tables(report), *summaries.summaries(report, most_tasks=len(overall["tasks"]))],
        "tables": [summaries.metric_table(title, groups) for title, groups in parts.items() if len(groups) > 1],
        "bins": reliability(items),
        "curve": [((step + 1) / len(items), errors[step]) for step in steps],
        "questions": [_question(task, own, report["labels"][task]) for task, own in by_task],
        "mistakes": lister(results.mistakes),
        "spreads": [summaries.spread_table(task, counts) for task, counts in results.spread.items()],
        "unsure": lambda: replace(lister(results.least_certain), total=unlabelled),
        "causes": results.causes.commonest(),
    }


def comparison_page(
    comparison: Report, reports: Mapping[str, Report], folders: Mapping[str, str], split: Listing[Entry], origin: Origin
) -> str:
    return _render(
        "comparison.html",
        origin,
        title=" against ".join(reports),
        comparison=comparison,
        outcome=list(verdicts.winner(comparison)),
        reports=reports,
        folders=folders,
        summaries=list(comparison_tables.headline_tables(comparison, reports)),
        by_question=comparison_tables.by_question(comparison),
        by_label=list(comparison_tables.by_label(comparison)),
        split=split,
        changes=comparison["changes_file"],
    )


def _render(template: str, origin: Origin, **values: Any) -> str:
    script = (files("schema_head.evaluation") / "templates" / "report.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    shared = {"origin": origin, "today": date.today(), "glossary": GLOSSARY, "most_questions": QUESTIONS}
    return _with_contents(_TEMPLATES.get_template(template).render(script=script, digest=digest, **shared, **values))


def _with_contents(page: str) -> str:
    """Lists a long page's headings before the first. Users' text is escaped, so every tag that is found is our own."""
    links: list[str] = []

    def linked(heading: re.Match[str]) -> str:
        name = heading[1] or f"part-{len(links) + 1}"
        links.append(f'<a href="#{name}">{heading[2]}</a>')
        return f'<h2 id="{name}">{heading[2]}</h2>'

    page = _HEADING.sub(linked, page)
    contents = f'<nav aria-label="Contents">{" ".join(links)}</nav>' * (len(links) >= LISTED_HEADINGS)
    return page.replace("<h2 ", f"{contents}<h2 ", 1)


def _question(task: str, items: Sequence[Graded], labels: Report) -> _Question:
    names = list(labels) if len(labels) <= MATRIX_LABELS else []
    return _Question(task, summaries.label_table(labels), names, confusions(items))
