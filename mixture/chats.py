"""Constructed records about a chatbot's turn: what its retriever found, and how good its reply is."""

import random
from collections.abc import Iterator, Sequence

from mixture import claims
from mixture.records import Json, record
from schema_head.render.prose import prose

MOST_WORDS = 220  # Of a passage.
FULL_WORDS = 14  # A reply with as many words says something of its own.

_QUALITY = (
    "How good is the reply?",
    "Rate the chatbot's last message.",
    "How well does the answer carry the conversation on?",
    "Grade the quality of this turn.",
)
_LEVELS = (
    ["Bad", "So-so", "Good"],
    ["low", "medium", "high"],
    ["Makes no sense here", "Fits, but adds little", "Fits, and is worth reading"],
    ["Broken or off the subject", "Understandable but bland", "Fluent, to the point and informative"],
)
_BLAND = (
    "I see. That makes sense.",
    "Oh, okay. I had not heard that.",
    "Yes, I think so too.",
    "Maybe. It is hard to say.",
    "That sounds nice.",
    "Right, that is a good point.",
    "I could not tell you, but it sounds likely.",
    "Really? Good to know.",
)


def retrievals(rows: Sequence[Json], rng: random.Random) -> Iterator[tuple[list[str], str, bool]]:
    """The user's messages, a passage, and whether it bears on the last of them.

    `rows` are experts' questions. A passage that supports a claim of the answer is a find. The passage of another
    question that shares the most words is a miss. Half of the questions follow an unrelated one.
    """
    fields = (row["fields"] for row in rows if row["label"])
    cited = {one["question"]: prose(one["context"]) for one in fields}
    cited = {question: passage for question, passage in cited.items() if len(passage.split()) <= MOST_WORDS}
    words = {question: _words(passage) for question, passage in cited.items()}
    for at, question in enumerate(cited):
        others, asked = [other for other in cited if other != question], _words(question)
        shared = {other: len(asked & words[other]) for other in others}
        found = at % 2 == 0
        passage = cited[question if found else max(others, key=shared.__getitem__)]
        yield [*rng.sample(others, rng.randrange(2)), question], passage, found


def retrieved(rows: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    for messages, passage, found in [*retrievals(rows, rng)][:count]:
        yield claims.holds("retrievals", passage, " ".join(messages), found, rng)


def rated(rows: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    """Chat turns on three levels: a spoilt reply, a bland one, and the full one that the turn had."""
    turns = [row["state"] for row in rows if isinstance(row["state"], dict) and "message" in row["state"]]
    turns = [turn for turn in turns if len(turn["response"].split()) >= FULL_WORDS]
    for at, turn in enumerate(rng.sample(turns, count)):
        level = at % 3
        reply = (_spoilt(turn["response"], rng.choice(turns)["response"], rng), rng.choice(_BLAND), turn["response"])
        state = {"question": turn["message"], "answer": reply[level]}
        if rng.random() < 0.5:
            state["reference"] = turn["source"]
        if rng.random() < 0.4:
            state = {name: text.lower() for name, text in state.items()}
        ask = {"type": "score", "instructions": rng.choice(_QUALITY), "criteria": rng.choice(_LEVELS), "label": level}
        yield record("chat_ratings", state, [ask])


def _spoilt(reply: str, other: str, rng: random.Random) -> str:
    """Another turn's reply, or this one run into it, or this one stuck in a loop."""
    own, foreign = reply.split(), other.split()
    cut = rng.randrange(4, 9)
    return " ".join(rng.choice((foreign, own[:cut] + foreign[cut:], own[:cut] + own[cut // 2 : cut] * 2)))


def _words(text: str) -> set[str]:
    return {word for word in text.lower().split() if len(word) > 4}
