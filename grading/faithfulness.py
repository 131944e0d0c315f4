"""Whether a context supports all that an answer claims."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

from pydantic import TypeAdapter, ValidationError

from schema_head.grading import verdict
from schema_head.grading.base import Asking, BaseGrader, Result, Row, given, is_empty, noul, shares
from schema_head.grading.claims import Statement, cut
from schema_head.grading.thoughts import final
from schema_head.protocol import RequestError, Text
from schema_head.protocol.answers import Evidence
from schema_head.render.prose import prose
from schema_head.scoring.outcomes import Body, Reply

MOST_CLAIMS = 1000  # Each is a request with the whole context.
MOST_CHARACTERS = 50_000

_COVERS = "Does the context give information about {}?"

_KEY = "faithful"
_EVIDENCE = TypeAdapter(tuple[Evidence, ...])
_CHUNKS = TypeAdapter(list[str])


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


@dataclass(frozen=True)
class Faithfulness(Result):
    probability: float  # That the whole answer is faithful.
    claims: tuple[Claim, ...]
    skipped: tuple[str, ...] = ()  # The parts of the answer that claim nothing.

    @property
    def passed(self) -> bool:
        return self.probability > 0.5

    @property
    def unsupported(self) -> list[str]:
        return [claim.text for claim in self.claims if not claim.supported]

    @property
    def supported_share(self) -> float:
        return sum(claim.supported for claim in self.claims) / len(self.claims) if self.claims else float(self.passed)


_Finding = tuple[float, tuple[Evidence, ...]]


class FaithfulnessGrader(BaseGrader[Faithfulness]):
    needed, optional = ("context", "answer"), ("question",)
    gives_evidence = True
    version = 2
    question: ClassVar[dict[str, Any]] = {
        _KEY: {"type": "noul", "instructions": "Is the answer fully backed by the context?"}
    }

    def grade(self, row: Row) -> Asking[Faithfulness]:
        answer = row["answer"] or ""
        answer = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
        _check(len(answer), MOST_CHARACTERS, "characters")
        parts = cut(answer, prose(row.get("question")))
        _check(len(parts.statements), MOST_CLAIMS, "claims")
        skipped = tuple(answer[span.start : span.stop] for span in parts.skipped)
        if is_empty(row["answer"]) or not (parts.statements or any(map(str.isalnum, final(answer)))):
            return Faithfulness(0.0, (), skipped, warnings=("The answer is empty.",))
        if not parts.statements:
            return Faithfulness(1.0, (), skipped, warnings=("The answer claims nothing.",))

        row = {**row, "context": _chunks(row["context"])}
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


def backed(fields: Row, claim: str) -> Body:
    """The request about one claim. Fields are read in the order of their names, and a claim is best read last."""
    return noul(_KEY, {**fields, "response": claim}, "Is the response fully backed by the context?")


def _check(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise RequestError("too_long", f"The answer has {count} {unit}, and the limit is {limit}.", "answer")


def _chunks(context: Text) -> Text:
    """Parses a context that is a list of chunks saved as JSON or Python text. Any other is returned as it is."""
    if isinstance(context, str) and re.fullmatch(r"""\[\s*(['"].*['"]\s*)?\]""", context.strip(), re.DOTALL):
        with suppress(ValueError):
            return [*_CHUNKS.validate_json(context)]
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return [*_CHUNKS.validate_python(ast.literal_eval(context.strip()))]
    return context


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
    context, asked = {"context": row["context"]}, given(row, "question")
    checks: dict[Statement, list[tuple[Body, bool]]] = {}
    for one, own in leads.items():
        shared = context | asked if [*own, one][0].fragment else context
        lead = "".join(f"{other.readings[-1]} " for other in own)
        checks[one] = [(backed(shared, lead + text), True) for text in one.readings]
        checks[one] += [(noul(_KEY, context, _COVERS.format(topic)), False) for topic in one.missing]
    replies = iter((yield [body for own in checks.values() for body, _ in own]))
    return {
        one: min(map(_finding, own, islice(replies, len(own))), key=lambda found: found[0])
        for one, own in checks.items()
    }


def _finding(check: tuple[Body, bool], reply: Reply) -> _Finding:
    body, wanted = check
    p = (verdict.supported if wanted else verdict.absent)(shares(body, reply)[0])
    return p, _in_context(reply) if wanted and p > 0.5 else ()


def _in_context(reply: Reply) -> tuple[Evidence, ...]:
    """A reply's evidence from the context, with paths that are relative to the context."""
    try:
        found = _EVIDENCE.validate_python(reply.response["answers"][_KEY].get("x_evidence") or ())
    except ValidationError:
        raise RequestError("bad_response", "The server's x_evidence is malformed.") from None
    own = ((one, one.path[1:]) for one in found if one.path and one.path[0] == "context")
    return tuple(one.model_copy(update={"path": path or None}) for one, path in own)
