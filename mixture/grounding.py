"""Whether a document supports a claim, from the records of WiCE and FactCG, shortened and asked in several shapes."""

import random
import re
from collections.abc import Iterator, Sequence

from mixture.records import Json, noul, record

PAGE_LINES = 14  # Of a web page, beside its evidence.

# The document's field and the claim's, a question about them, and one with the reverse answer.
_SHAPES = (
    ("context", "answer", "Is the answer fully backed by the context?", "Does the answer go beyond the context?"),
    ("document", "summary", "The summary is faithful to the document.", "The summary has an unsupported detail."),
    ("source", "claim", "Can the whole claim be checked in the source?", "Is any part of the claim not in the source?"),
    ("article", "response", "Does the response stick to the article?", "Does the response make something up?"),
)


def _claim(ask: Json) -> str:
    return str(ask["instructions"]).partition("Claim: ")[2]


def _asked(source: str, document: str, ask: Json, rng: random.Random) -> Json:
    """With the claim in the question, as it came, or in a field of its own."""
    if rng.random() < 0.5:
        return record(source, document, [ask])
    long, short, plain, reverse = rng.choice(_SHAPES)
    question = noul(plain, ask["label"]) if rng.random() < 0.75 else noul(reverse, not ask["label"])
    return record(source, {long: document, short: _claim(ask)}, [question])


def web_pages(rows: Sequence[Json], rng: random.Random) -> Iterator[Json]:
    """Each page cut down to its evidence and a few other lines, which keeps its label. Half also come whole."""
    for row in rows:
        ((key, ask),) = row["questions"].items()
        if rng.random() < 0.5:
            yield _asked("wice", row["state"], ask, rng)
        lines, evidence = row["state"].split("\n"), {text for one in row["evidence"].get(key, ()) for text in one}
        kept = set(rng.sample(range(len(lines)), min(len(lines), PAGE_LINES)))
        page = [line for at, line in enumerate(lines) if at in kept or any(text in line for text in evidence)]
        yield _asked("wice", "\n".join(page), ask, rng)


def news(rows: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    """A claim with its own passage, and often another. Some true claims lose theirs, and become false."""
    for (own, *others), ask in _drawn(rows, count, rng):
        if ask["label"] and rng.random() < 0.1:
            yield _asked("factcg", others[-1], ask | {"label": False}, rng)
            continue
        parts = [own, *rng.sample(others, rng.choice((0, 0, 1)))]
        yield _asked("factcg", "\n\n".join(rng.sample(parts, len(parts))), ask, rng)


def claims_of(rows: Sequence[Json], count: int, rng: random.Random) -> Iterator[tuple[str, str, bool]]:
    """Draws claims, each after its own passage and before its label."""
    return ((passages[0], _claim(ask), ask["label"]) for passages, ask in _drawn(rows, count, rng))


def _drawn(rows: Sequence[Json], count: int, rng: random.Random) -> Iterator[tuple[list[str], Json]]:
    """Draws questions, each after its document's passages. The claim's own is the first of those."""
    claims = [(row["state"].split("\n\n"), ask) for row in rows for ask in row["questions"].values()]
    for passages, ask in rng.sample(claims, min(count, len(claims))):
        yield _nearest_first(passages, _claim(ask)), ask


def _nearest_first(passages: list[str], claim: str) -> list[str]:
    def words(text: str) -> set[str]:
        return set(re.findall(r"\w{4,}", text.lower()))

    return sorted(passages, key=lambda passage: -len(words(passage) & words(claim)))
