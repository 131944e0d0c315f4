"""Samples the public sources, weighted toward practical questions, and varies how they are asked."""

import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence

from mixture.records import Json, catch_all_of, record, reversed_noul, with_catch_all, without_gold

PRACTICAL = [
    "begin_wow",
    "bfcl_tools",
    "cebab",
    "dbpedia",
    "emobank",
    "evouna",
    "fool_me_twice",
    "legalbench_clauses",
    "nlupp_hotels",
    "sharc",
    "snli_revised",
    "stsb_captions",
]
# Puzzles and recall, which teach a small model little, and narrow tasks with one wording.
MINOR = [
    "arc_challenge",
    "babi_location",
    "creak",
    "disfluency",
    "gsm8k_solutions",
    "is_question",
    "math_topic",
    "mlqe",
    "negotiation_asks",
    "negotiation_fairness",
    "negotiation_own_need",
    "negotiation_small_talk",
    "quarel",
    "query_logic",
    "ruletaker",
    "saf",
    "speaker",
    "story_gap",
    "strategyqa",
    "winogrande",
    "wiqa",
]
WEIGHTS = dict.fromkeys(PRACTICAL, 1.6) | dict.fromkeys(MINOR, 0.5)
# Sources in which only the right option fits, so that a catch-all is right without it.
EXCLUSIVE = ("bfcl_tools", "clinc150", "dbpedia", "hwu64", "sgd_intent")
_FEELING = (
    ("How positive is it?", "Sentiment, from negative to positive", "How favourable is the text?"),
    ["very negative", "negative", "neutral", "positive", "very positive"],
    ["Very_Negative", "Negative", "Neutral", "Positive", "Very_Positive"],
    ["very low", "low", "medium", "high", "very high"],
)
# By the lowest level of a source's scale: other wordings, and then other names for its levels.
_BARE: dict[str, tuple[Sequence[str], ...]] = {
    **dict.fromkeys(("1 star", "Terrible", "Very dissatisfied", "Very negative"), _FEELING),
    "Unrelated": (("How similar are they?", "Similarity"), ["none", "very low", "low", "medium", "high", "full"]),
}

# For a noul's wording: others with the same answer, and others with the reverse answer.
_REWORDINGS = {
    r"Does the (writer|reviewer|user|response|text|evidence|clause|message|record|context) (\w+) ((?!.*\bany).+)\?": (
        (r"Is it true that the \1 does \2 \3?",),
        (r"The \1 does not \2 \3.", r"Is it true that the \1 doesn't \2 \3?"),
    ),
    r"Is the (statement|claim|hypothesis|response|answer|final answer|intent|second) (.+)\?": (
        (r"The \1 is \2.",),
        (r"The \1 is not \2.", r"Is it false that the \1 is \2?"),
    ),
    r"(?:Does the message fit this description|Is this the user's intent): (.+)\?": (
        (r"The message is of this kind: \1.", r'Tag it as "\1"?'),
        (r"The message is not of this kind: \1.", r'Is this about something other than "\1"?'),
    ),
    r"Can this tool fulfil the request\?": (("The tool suits the request.",), ("The tool cannot do what is asked.",)),
    r"Do the two (sentences|questions) (mean|ask) the same.*": (
        (r"The \1 \2 the same.",),
        (r"The \1 do not \2 the same.",),
    ),
}


def sample(sources: Mapping[str, list[Json]], count: int, rng: random.Random) -> Iterator[Json]:
    """About `count` records, from each source by its weight and the square root of its size."""
    weights = {name: WEIGHTS.get(name, 1.0) * math.sqrt(len(rows)) for name, rows in sources.items()}
    for name, rows in sources.items():
        for row in rng.sample(rows, min(len(rows), round(count * weights[name] / sum(weights.values())))):
            yield row | {"questions": {key: _vary(name, ask, rng) for key, ask in row["questions"].items()}}


def ratings(sources: Mapping[str, list[Json]], count: int, rng: random.Random) -> Iterator[Json]:
    """Scores of five levels or more, without their records' other questions. Half have their levels named anew."""
    for name in rng.choices(list(sources), k=count):
        row = rng.choice(sources[name])
        for ask in row["questions"].values():
            if ask["type"] == "score" and len(levels := ask["criteria"]) >= 5:
                numbers = [str(level + 1) for level in range(len(levels))]
                # A wording of its own says which end is the top.
                if (bare := _BARE.get(levels[0])) and rng.random() < 0.5:
                    ask = ask | {"instructions": rng.choice(bare[0]), "criteria": rng.choice((numbers, *bare[1:]))}
                yield record(name, row["state"], [ask])


def _vary(source: str, question: Json, rng: random.Random) -> Json:
    if question["type"] == "noul" and rng.random() < 0.4:
        for pattern, (same, reverse) in _REWORDINGS.items():
            if match := re.fullmatch(pattern, question["instructions"]):
                if rng.random() < 0.4:
                    return question | {"instructions": match.expand(rng.choice(same))}
                return reversed_noul(question, match.expand(rng.choice(reverse)))
    if question["type"] == "choice" and source in EXCLUSIVE and not catch_all_of(question) and rng.random() < 0.3:
        question, catch_all = with_catch_all(question, rng)
        return without_gold(question, catch_all) if rng.random() < 0.4 else question
    return question
