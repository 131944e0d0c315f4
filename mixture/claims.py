"""Claims and questions beside what a chatbot retrieved, in several shapes."""

import random
import re
from collections.abc import Iterator, Sequence

from mixture.records import Json, noul, record
from mixture.tasks import Source
from schema_head.grading import relevance
from schema_head.grading.faithfulness import BACKED
from schema_head.render.prose import prose

TOGETHER = 4  # The claims in one record, whose context is read once in the shared layers.

_BACKED = (
    *[BACKED] * 4,
    "Is this supported by the text? {}",
    "Claim: {} Can all of it be found in the source?",
)
_HOLDS = "Does the context answer the question?"
_HOLDS_THIS = ("Does the context answer this question? {}", "Does the text say enough to answer this: {}")
_NUMBER = re.compile(r"(?<![\w.,])\d+(?:[.,]\d+)*(?!\w)")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{3,}(?: [A-Z][a-z]{2,})*")


def checked(source: str, context: object, claims: Sequence[tuple[str, bool]], rng: random.Random) -> Json:
    """The claims as questions on one state, or now and then a lone claim in a field."""
    if len(claims) == 1 and rng.random() < 0.25:
        ((claim, label),) = claims
        state = {"context": context, rng.choice(("answer", "response")): claim}
        return record(source, state, [noul("Is it fully backed by the context?", label)])
    asked = [noul(rng.choice(_BACKED).format(claim), label) for claim, label in claims]
    return record(source, {"context": context}, asked)


def holds(source: str, context: object, question: str, label: bool, rng: random.Random) -> Json:
    """Half are asked as the grader asks them."""
    if rng.random() < 0.5:
        (ask,) = relevance.holds(None, {"question": question})["questions"].values()
        return record(source, context, [ask | {"label": "yes" if label else "unknown"}])
    return record(source, {"context": context, "question": question}, [noul(_HOLDS, label)])


def written(name: str, sources: Sequence[Source], rng: random.Random) -> Iterator[Json]:
    for source in sources:
        context = source.chunks if rng.random() < 0.6 else " ".join(source.chunks)
        claims, questions = (rng.sample(own, len(own)) for own in (source.claims, source.questions))
        for start in range(0, len(claims), TOGETHER):
            yield checked(name, context, claims[start : start + TOGETHER], rng)
        yield from (holds(name, context, *question, rng) for question in questions[:2])
        if asked := [noul(rng.choice(_HOLDS_THIS).format(text), label) for text, label in questions[2:]]:
            yield record(name, {"context": context}, asked)


def altered(claim: str, context: object, rng: random.Random) -> str | None:
    """A true claim made false: one of its numbers or names gives way to another from the same context."""
    text = prose(context)
    for pattern in rng.sample((_NUMBER, _NAME), 2):
        known = set(pattern.findall(text))
        own = [match for match in pattern.finditer(claim) if match[0] in known]
        # One that shares a word with the claim may name the same thing.
        others = sorted(one for one in known if not any(word in claim for word in one.split()))
        if own and others:
            old = rng.choice(own)
            new: str = min(rng.sample(others, len(others)), key=lambda one: abs(len(one.split()) - len(old[0].split())))
            if pattern is _NAME or len(new) == len(old[0]):
                return claim[: old.start()] + new + claim[old.end() :]
    return None
