"""A grading run's results as CI systems show them: a JUnit file, and a summary in Markdown."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from schema_head.evaluation import rates
from schema_head.evaluation.graded_rows import GradedRow
from schema_head.evaluation.predictions import Prediction, parts_of
from schema_head.evaluation.summaries import as_code
from schema_head.evaluation.verdicts import Report

LISTED_ROWS, LISTED_CLAIMS, QUOTED_CHARACTERS = 5, 3, 200

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")


def write_junit(path: Path, report: Report, lines: Callable[[], Iterable[Prediction]]) -> None:
    """Writes a suite for each grader, with a test for each row, and a suite for the gate if there is one."""
    with path.open("w", encoding="utf-8") as file:
        for part in _junit(report, lines):
            file.write(_NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], part) + "\n")


def _junit(report: Report, lines: Callable[[], Iterable[Prediction]]) -> Iterator[str]:
    def suite(name: str, cases: Iterable[Element], **counts: int) -> Iterator[str]:
        named = (f"{key}={quoteattr(str(value))}" for key, value in {"name": name, **counts}.items())
        yield f"<testsuite {' '.join(named)}>"
        yield from (tostring(case, encoding="unicode") for case in cases)
        yield "</testsuite>"

    yield '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="eval-head">'
    if gated := {name: entry for name, entry in report["graders"].items() if "met" in entry}:
        cases = (_case("gate", name, "failure", rates.shortfall(name, entry)) for name, entry in gated.items())
        yield from suite("gate", cases, tests=len(gated), failures=len(rates.shortfalls(report)), errors=0, skipped=0)
    for name, entry in report["graders"].items():
        counts = {
            "failures": entry["graded"] - entry["passed"],
            "errors": report["errors"],
            "skipped": entry["skipped"],
        }
        cases = (_row_case(name, entry["question"], line) for line in lines())
        yield from suite(name, cases, tests=report["requested_records"], **counts)
    yield "</testsuites>"


def _row_case(grader: str, key: str, line: Prediction) -> Element:
    if "error" in line:
        return _case(grader, line["id"], "error", f"{line['place']}: {line['error']['message']}")
    part = parts_of(line)[key]
    if not part.answer:
        return _case(grader, line["id"], "skipped", f"The row has no {part.facts['lacks']}.")
    p = part.answer["noul"]
    details = [f"Unsupported: {claim}" for claim in part.answer.get("x_unsupported", ())]
    message = "\n".join([f"The probability of passing is {p:.2f}.", *details, *part.facts.get("warnings", ())])
    return _case(grader, line["id"], "failure", None if p > 0.5 else f"{line['place']}: {message}")


def _case(suite: str, name: str, fault: str, message: str | None) -> Element:
    case = Element("testcase", classname=suite, name=name)
    if message:
        SubElement(case, fault, message=message.partition("\n")[0]).text = message
    return case


def summary(report: Report, worst: Sequence[GradedRow]) -> str:
    """The outcome, the tables, and the first few rows that fail or have changed."""
    headline, *more = rates.outcome(report)
    blocks = [f"## {_escaped(headline)}", *map(_escaped, more)]
    for table in rates.tables(report):
        rows = [table.header, ("---", *["---:"] * (len(table.header) - 1)), *table.rows]
        blocks += [f"### {table.title}", "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows)]
        blocks += map(_escaped, table.notes)
    for heading, ids, others in rates.changed_rows(report, 2 * LISTED_ROWS):
        blocks.append(f"{_escaped(heading)}: {', '.join(map(_quoted, ids))}{f' and {others:,} more' * bool(others)}")
    if failing := [row for row in worst[:LISTED_ROWS] if row.failed]:
        blocks += ["### The worst rows", "\n".join(line for row in failing for line in _listed(row))]
    blocks.append(f"Graded by {_quoted(report['model']['model'])}. `report.html` has the rows and their evidence.")
    return "\n\n".join(blocks) + "\n"


def _listed(row: GradedRow) -> Iterator[str]:
    yield f"- {_quoted(row.id)} fails {_escaped(', '.join(row.failed))}" + f": {_quoted(row.question)}" * bool(
        row.question
    )
    yield from (f"  - Unsupported: {_quoted(fault.claim)}" for fault in row.faults[:LISTED_CLAIMS])


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _quoted(text: str) -> str:
    """A user's text as code, in which neither Markdown nor a link or a mention is live. A long one ends in …"""
    text = " ".join(text.split())
    text = text if len(text) <= QUOTED_CHARACTERS else f"{text[:QUOTED_CHARACTERS]}…"
    return as_code(text) if text else "`  `"
