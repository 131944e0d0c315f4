"""A graded row as the page shows it: the verdicts, and the answer with its claims marked beside their evidence."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from schema_head.data.records import Record
from schema_head.evaluation.grading import Grading
from schema_head.evaluation.predictions import Prediction, as_text, parts_of
from schema_head.grading.contexts import chunks
from schema_head.grading.conversations import latest
from schema_head.grading.faithfulness import answer_text
from schema_head.render.sentences import sentences

NEAREST = 2  # Sentences of the context that are shown beside an unsupported claim,
NEARLY = 0.7  # if the second shares at least this much of what the first does.

_STEM = re.compile(r"(\d+|[^\W\d]{3,5})\w*")


@dataclass(frozen=True)
class Mark:
    grader: str
    probability: float | None  # Of passing. None if the row was skipped.
    note: str  # Why it was skipped, or how it has changed.

    @property
    def failed(self) -> bool:
        return self.probability is not None and self.probability <= 0.5


@dataclass(frozen=True)
class Fault:
    claim: str
    probability: float
    nearest: Sequence[str]


@dataclass(frozen=True)
class GradedRow:
    id: str
    place: str
    marks: Sequence[Mark]
    question: str
    answer: Sequence[tuple[str, float | None]]  # In pieces. A claim has the probability that it is supported.
    faults: Sequence[Fault]
    evidence: Sequence[str]  # For the supported claims.
    context: Sequence[tuple[str, float | None]]  # Each chunk, and the probability that it is relevant.
    others: Mapping[str, str]  # The other fields that a grader read.

    @property
    def failed(self) -> list[str]:
        return [mark.grader for mark in self.marks if mark.failed]

    @property
    def characters(self) -> int:
        texts = [self.id, self.place, self.question, *self.evidence, *self.others.values()]
        texts += [text for text, _ in (*self.answer, *self.context)]
        texts += [text for fault in self.faults for text in (fault.claim, *fault.nearest)]
        return sum(map(len, texts)) + 100 * len(self.marks)


def graded_row(grading: Grading, changes: Mapping[tuple[int, str], str], record: Record, line: Prediction) -> GradedRow:
    """`changes` says, by a row's index and a grader's name, how that verdict differs from the baseline's."""
    fields, parts, marks = grading.fields.row(record.request.state), parts_of(line), []
    said: dict[str, Any] = {}
    for name, key in grading.passing.items():
        if answer := parts[key].answer:
            marks.append(Mark(name, answer["noul"], changes.get((line["index"], name), "")))
            said = answer | said
        else:
            marks.append(Mark(name, None, f"skipped: no {parts[key].facts['lacks']}"))
    question, text = latest(fields.pop("question", "")), answer_text(fields.pop("answer", ""))
    context = chunks(fields.pop("context", None) or [])
    texts, claims = [*map(as_text, context if isinstance(context, list) else [context])], said.get("x_claims", ())
    faulty = sorted((claim for claim in claims if claim["probability"] <= 0.5), key=lambda claim: claim["probability"])
    nearest = _nearest([claim["text"] for claim in faulty], texts) if faulty else []
    return GradedRow(
        record.id,
        record.place,
        marks,
        question,
        list(_pieces(text, claims)),
        [Fault(claim["text"], claim["probability"], own) for claim, own in zip(faulty, nearest, strict=True)],
        [*dict.fromkeys(str(passage.get("text")) for passage in said.get("x_evidence", ()))],
        list(zip(texts, said.get("x_chunks") or [None] * len(texts), strict=True)),
        {name: as_text(value) for name, value in fields.items() if value},
    )


def _pieces(answer: str, claims: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, float | None]]:
    at = 0
    for claim in sorted(claims, key=lambda claim: claim["start"]):
        yield answer[at : (at := max(at, claim["start"]))], None
        yield answer[at : (at := max(at, claim["end"]))], claim["probability"]
    if answer[at:]:
        yield answer[at:], None


def _nearest(claims: Sequence[str], context: Sequence[str]) -> list[list[str]]:
    """For each claim, the sentences that share most of its rarer words.

    No passage makes a model doubt an invented claim, so its own evidence would show nothing. This shows what the
    context does say on the subject.
    """
    stems = {one: _stems(one) for text in context for one in (text[span.start : span.stop] for span in sentences(text))}
    counts, found = Counter(stem for own in stems.values() for stem in own), []
    for claim in map(_stems, claims):
        shared = {
            one: sum(math.log1p(len(stems) / counts[s]) * len(s) for s in own & claim) for one, own in stems.items()
        }
        best = sorted(shared, key=lambda one: -shared[one])[:NEAREST]
        found.append([one for one in best if shared[one] and shared[one] >= NEARLY * shared[best[0]]])
    return found


def _stems(text: str) -> set[str]:
    return set(_STEM.findall(text.casefold())) - {"the", "and", "are", "for", "you", "with", "that", "this", "can"}
