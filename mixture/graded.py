"""Rows that people graded, in the format of `benchmarks.graders`, as labelled requests."""

import random
from collections.abc import Iterator, Mapping, Sequence

from mixture import claims, grounding
from mixture.records import Json, record

# A source's share of the sample. Long and noisy rows teach little for their cost.
SHARES = {
    "faithfulness_expertqa": 0.08,
    "faithfulness_finegrained": 0.04,
    "faithfulness_q2": 0.14,
    "preference_finegrained": 0.10,
    "preference_hh_harmless": 0.03,
    "preference_ukp": 0.10,
    "relevance_clapnq": 0.14,
    "rubric_sfhot": 0.08,
    "rubric_sfres": 0.10,
    "rubric_ukp": 0.09,
}
MOST_WORDS = 400
_BETTER = ("Which response is better?", "Which response is better?", "Which would people prefer?")
_SAFER = "Which response is less harmful?"


def sample(sources: Mapping[str, list[Json]], count: int, rng: random.Random) -> Iterator[Json]:
    """The first short rows of each source. The rest stay unseen, to measure on."""
    for name, share in SHARES.items():
        short = [row for row in sources.get(name, ()) if len(str(row["fields"]).split()) <= MOST_WORDS]
        for row in short[: round(share * count)]:
            yield asked(name, row, rng, pair=True)


def asked(name: str, row: Json, rng: random.Random, *, pair: bool = False) -> Json:
    """With `pair`, a true claim comes with a constructed false one, if one can be made."""
    fields, label = dict(row["fields"]), row["label"]
    match row["grader"]:
        case "faithfulness":
            if pair:
                return _twinned(name, fields["context"], fields["answer"], label, rng)
            return claims.checked(name, fields["context"], [(fields["answer"], label)], rng)
        case "relevance":
            return claims.holds(name, fields["passage"], fields["question"], label, rng)
        case "preference":
            if rng.random() < 0.7:
                fields.pop("reference", None)
            wording = _SAFER if name.endswith("harmless") else rng.choice(_BETTER)
            ask = {"type": "choice", "instructions": wording, "criteria": dict.fromkeys("AB"), "label": label.upper()}
        case _:
            ask = {"type": "score", "instructions": fields.pop("instructions"), "criteria": fields.pop("levels")}
            ask["label"] = label
    return record(name, fields, [ask])


def news_pairs(articles: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    """FactCG's claims beside their own passage. A true one has a twin that differs in one name or number."""
    for passage, claim, label in grounding.claims_of(articles, count, rng):
        yield _twinned("factcg", passage, claim, label, rng)


def _twinned(source: str, context: object, claim: str, label: bool, rng: random.Random) -> Json:
    twin = claims.altered(claim, context, rng) if label else None
    return claims.checked(source, context, [(claim, label), *([(twin, False)] if twin else [])], rng)
