"""Long states made by rule: one labelled text among unrelated ones, and many texts that share a label."""

import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mixture.records import Json, record

# By source, the field that is buried, or None for the whole state.
BURIED = {
    "begin_wow": "source",
    "clinc150": None,
    "condaqa": None,
    "fool_me_twice": "evidence",
    "legalbench_clauses": None,
    "nlupp_hotels": None,
    "strategyqa": None,
    "xquad_answers": "context",
}
# By source, the question whose label the texts share. Twice for those drawn twice as often.
WHOLE = (("cebab", "overall"), ("emobank", "valence")) * 2 + (("goemotions", "emotion"), ("dbpedia", "answer"))
MORE_THAN_IS_READ = 9000  # Characters. The model then learns from chosen passages, as it is served.
STRAY_SHARE = 0.1  # Of a whole's texts, which have any label.

_GAPS = ("\n\n", "\n\n", "\n", " ")
_MOODS = {
    "The overall mood of this.": ["Negative", "Neutral", "Positive"],
    "How does it come across, on the whole?": ["Unhappy", "Neither, or mixed", "Happy"],
    "Grade the general feeling.": ["bad", "middling", "good"],
}


def _characters(rng: random.Random) -> float:
    """About 200 to 1,000 tokens, and mostly few: a long record teaches no more than a short one, and costs more."""
    return math.exp(rng.uniform(math.log(800), math.log(4000)))


def _filled(texts: Sequence[str], characters: float, rng: random.Random) -> list[str]:
    drawn = rng.sample(texts, min(len(texts), 200))
    return [text for text in drawn if (characters := characters - len(text)) + len(text) / 2 > 0]


def buried(sources: Mapping[str, list[Json]], filler: Sequence[str], count: int, rng: random.Random) -> Iterator[Json]:
    fitting = {
        name: [row for row in sources[name] if isinstance(row["state"], dict if field else str)]
        for name, field in BURIED.items()
        if name in sources
    }
    for name in rng.choices(list(fitting), k=count):
        row, field = rng.choice(fitting[name]), BURIED[name]
        text = row["state"][field] if field else row["state"]
        parts = _filled(filler, (MORE_THAN_IS_READ if rng.random() < 0.2 else _characters(rng)) - len(text), rng)
        parts.insert(rng.randint(0, len(parts)), text)
        long = rng.choice(_GAPS).join(parts)
        ask = rng.choice(list(row["questions"].values()))
        yield record("buried", row["state"] | {field: long} if field else long, [ask])


def wholes(sources: Mapping[str, list[Json]], count: int, rng: random.Random) -> Iterator[Json]:
    alike: dict[str, dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for name, key in dict(WHOLE).items():
        for row in sources.get(name, ()):
            if ask := row["questions"].get(key):
                # A level's number means something only beside its own list of levels.
                meaning = json.dumps([ask["label"], ask["criteria"] if ask["type"] == "score" else None])
                alike[name][meaning].append(row)
    for name, key in rng.choices([pair for pair in WHOLE if pair[0] in alike], k=count):
        rows = rng.choice(list(alike[name].values()))
        texts = [(rng.choice(sources[name]) if rng.random() < STRAY_SHARE else row)["state"] for row in rows]
        ask = rng.choice(rows)["questions"][key]
        if name == "emobank" and rng.random() < 0.6:
            instructions, levels = rng.choice(list(_MOODS.items()))
            ask = ask | {"instructions": instructions, "criteria": levels, "label": (0, 0, 1, 2, 2)[ask["label"]]}
        yield record("wholes", rng.choice(_GAPS).join(_filled(texts, _characters(rng), rng)), [ask])
