"""Whether a context supports all that an answer claims."""

import json
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

from pydantic import TypeAdapter, ValidationError

from schema_head.grading import verdict
from schema_head.grading.base import Asking, BaseGrader, Lesson, Row, Verdict, is_empty, opposite, shares
from schema_head.grading.claims import Cut, Statement, cut
from schema_head.grading.contexts import about, chunks
from schema_head.grading.conversations import latest
from schema_head.grading.thoughts import final
from schema_head.protocol import RequestError, Text
from schema_head.protocol.answers import Evidence
from schema_head.scoring.outcomes import Reply

MOST_CLAIMS = 1000  # Each is a question on the whole context.
MOST_CHARACTERS = 50_000

BACKED = "Is this claim fully backed by the context? Claim: {}"
_COVERS = "Does the context give information about {}?"

_KEY = "faithful"
_EVIDENCE = TypeAdapter(tuple[Evidence, ...])


@dataclass(frozen=True)
class Claim:
    """A statement of an answer, and the probability that the context supports it. `text` is `answer[start:end]`."""

    text: str
    probability: float
    evidence: tuple[Evidence, ...]  # Passages of the context, for a supported one.
    start: int
    end: int

    @property
    def supported(self) -> bool:
        return self.probability > 0.5


@dataclass(frozen=True, repr=False)
class Faithfulness(Verdict):
    claims: tuple[Claim, ...]
    skipped: tuple[str, ...] = ()  # The parts of the answer that claim nothing.

    def __repr__(self) -> str:
        """Leads with the claims at fault, the worst first, because pytest shows only the start of a long repr."""
        faults = sorted((claim for claim in self.claims if not claim.supported), key=lambda claim: claim.probability)
        warnings = f", warnings={self.warnings}" if self.warnings else ""
        counts = f"probability={self.probability:.3f}, {len(self.claims)} claims{warnings}"
        return f"Faithfulness(unsupported={[claim.text for claim in faults]}, {counts})"

    @property
    def unsupported(self) -> list[str]:
        return [claim.text for claim in self.claims if not claim.supported]

    @property
    def supported_share(self) -> float:
        return sum(claim.supported for claim in self.claims) / len(self.claims) if self.claims else float(self.passed)


_Check = tuple[str, bool]  # A noul that tests a statement, and the answer that supports it.
_Finding = tuple[float, tuple[Evidence, ...]]


class FaithfulnessGrader(BaseGrader[Faithfulness]):
    needed, optional = ("context", "answer"), ("question",)
    vital = ("context",)
    gives_evidence = True
    version = 3
    question: ClassVar[dict[str, Any]] = {
        _KEY: {"type": "noul", "instructions": "Is the answer fully backed by the context?"}
    }

    def grade(self, row: Row) -> Asking[Faithfulness]:
        answer, parts = answer_text(row["answer"]), _parts(row)
        skipped = tuple(answer[span.start : span.stop] for span in parts.skipped)
        if is_empty(row["answer"]) or not (parts.statements or any(map(str.isalnum, final(answer)))):
            return Faithfulness(0.0, (), skipped, warnings=("The answer is empty.",))
        if not parts.statements:
            return Faithfulness(1.0, (), skipped, warnings=("The answer claims nothing.",))

        row = {**row, "context": chunks(row["context"])}
        if empty := is_empty(row["context"]):
            found: dict[Statement, _Finding] = {one: (float(not one.readings), ()) for one in parts.statements}
        else:
            found = yield from _in_two_rounds(row, parts.statements)
        claims = tuple(
            Claim(answer[one.span.start : one.span.stop], p, evidence, one.span.start, one.span.stop)
            for one, (p, evidence) in found.items()
        )
        probability = verdict.faithful([claim.probability for claim in claims])
        return Faithfulness(probability, claims, skipped, warnings=("The context is empty.",) * empty)

    def teach(self, row: Row, label: str) -> Asking[list[Lesson]]:
        """A faithful answer's claims all hold. Of an unfaithful one's, the weakest is taken to be at fault."""
        row = {**row, "context": chunks(row["context"])}
        statements = () if is_empty(row["context"]) else _parts(row).statements
        checks = [check for one in statements for check in _checks(row, one, [])]
        if label == "false" and len(checks) > 1:
            found = [p for p, _ in (yield from _asked(row["context"], checks))]
            checks = [checks[found.index(min(found))]]
        labels = (label if wanted else opposite(label) for _, wanted in checks)
        bodies = about(row["context"], [text for text, _ in checks])
        return [(body, {key: next(labels) for key in body["questions"]}) for body in bodies]

    def answer(self, result: Faithfulness) -> dict[str, Any]:
        evidence = [claim.evidence[0].model_dump(exclude_none=True) for claim in result.claims if claim.evidence]
        shown = ("text", "start", "end", "probability")
        return {
            "noul": result.probability,
            "x_supported_share": result.supported_share,
            "x_claims": [{name: getattr(claim, name) for name in shown} for claim in result.claims],
            "x_unsupported": result.unsupported,
            "x_skipped": list(result.skipped),
            **({"x_evidence": evidence} if evidence else {}),
        }


def answer_text(answer: Text) -> str:
    """The text whose characters the claims' offsets count."""
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False) if answer else ""


def _parts(row: Row) -> Cut:
    _check(len(answer := answer_text(row["answer"])), MOST_CHARACTERS, "characters")
    parts = cut(answer, latest(row.get("question")))
    _check(len(parts.statements), MOST_CLAIMS, "claims")
    return parts


def _check(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise RequestError("too_long", f"The answer has {count} {unit}, and the limit is {limit}.", "answer")


def _leads(statement: Statement) -> list[Statement]:
    """The statements that one refers back to: the last that names its subject, and the one just before."""
    named = before = statement.before
    while named and named.before:
        named = named.before
    return list(dict.fromkeys(filter(None, (named, before))))


def _in_two_rounds(row: Row, statements: list[Statement]) -> Asking[dict[Statement, _Finding]]:
    """Reads each statement alone, and then those with a pronoun again, after what it refers to.

    The second reading is not enough: a true sentence before it softens an invention, and a false one would fail it.
    """
    found = yield from _findings(row, {one: [] for one in statements})
    leads = {one: _leads(one) for one in statements if one.before}
    sound = {one: own for one, own in leads.items() if all(found[other][0] > 0.5 for other in (one, *own))}
    for one, (p, _) in (yield from _findings(row, sound)).items():
        found[one] = min(p, found[one][0]), found[one][1] if p > 0.5 else ()
    return found


def _findings(row: Row, leads: dict[Statement, list[Statement]]) -> Asking[dict[Statement, _Finding]]:
    """Checks each statement, read after its leads. Of a statement's several checks, the least probable counts."""
    checks = {one: _checks(row, one, own) for one, own in leads.items()}
    found = iter((yield from _asked(row["context"], [check for own in checks.values() for check in own])))
    return {one: min(islice(found, len(own)), key=lambda finding: finding[0]) for one, own in checks.items()}


def _checks(row: Row, statement: Statement, leads: list[Statement]) -> list[_Check]:
    lead = "".join(f"{other.readings[-1]} " for other in leads)
    if [*leads, statement][0].fragment and (question := latest(row.get("question")).strip()):
        lead = f"Question: {question} Answer: {lead}"
    backed = [(BACKED.format(lead + text), True) for text in statement.readings]
    return backed + [(_COVERS.format(topic), False) for topic in statement.missing]


def _asked(context: Text, checks: list[_Check]) -> Asking[list[_Finding]]:
    """For each check, the probability that it supports its statement, and the evidence if it does."""
    bodies = about(context, [text for text, _ in checks])
    replies = zip(bodies, (yield bodies), strict=True)
    heard = ((body, reply, key) for body, reply in replies for key in body["questions"])
    found = []
    for (_, wanted), (body, reply, key) in zip(checks, heard, strict=True):
        p = (verdict.supported if wanted else verdict.absent)(shares(body, reply, key)[0])
        found.append((p, _in_context(reply, key) if wanted and p > 0.5 else ()))
    return found


def _in_context(reply: Reply, key: str) -> tuple[Evidence, ...]:
    """An answer's evidence from the context, with paths that are relative to the context."""
    try:
        found = _EVIDENCE.validate_python(reply.response["answers"][key].get("x_evidence") or ())
    except ValidationError:
        raise RequestError("bad_response", "The server's x_evidence is malformed.") from None
    own = ((one, one.path[1:]) for one in found if one.path and one.path[0] == "context")
    return tuple(one.model_copy(update={"path": path or None}) for one, path in own)
