"""Records made by rule, for what the sources lack: long states, many or nearly equal options, unreadable text."""

import math
import random
import string
from collections.abc import Iterator, Sequence

from mixture.records import Json, catch_all_of, record

# About 600 to 4,000 tokens.
SHORTEST_STACK, LONGEST_STACK = 2400, 16000
STACK_QUESTIONS = 14

_NUMBERED = (
    ("room {}", "Guests in {} report a leak."),
    ("Invoice {}", "could you resend {}, it never reached accounts"),
    ("{} kg sack", "One {} of flour for the bakery."),
    ("platform_{}", "The sleeper now leaves from {}."),
    ("{} GB plan", "move me onto the {} next month"),
    ("version 3.{}", "The crash began with {}."),
    ("{} inch screen", "Ours is the model with the {}."),
    ("route {} bus", "I left an umbrella on the {} this morning"),
    ("{} W bulb", "The lamp takes a {} at most."),
    ("chapter {}", "Read {} before Thursday's seminar."),
    ("pack of {}", "Add a {} to the basket"),
    ("{} month term", "We settled on the {} in the end."),
)
_WHICH = (
    "Which one is named?",
    "Select the matching entry.",
    "Look it up in the list.",
    "What does the text refer to?",
)
_ALPHABETS = (
    string.ascii_lowercase,
    "bcdfghjklmnpqrstvwxz",
    string.ascii_letters + string.digits,
    string.digits + "abcdef",
    "#$%&*+/=@|_" + string.digits,
    *("".join(map(chr, range(first, last))) for first, last in ((0x3B1, 0x3C9), (0x5D0, 0x5EA), (0x627, 0x63A))),
    *("".join(map(chr, range(first, last))) for first, last in ((0x915, 0x939), (0x3042, 0x3093), (0x4E00, 0x6000))),
)


def stacks(facts: Sequence[Json], paragraphs: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    """Records whose questions name their own subject, joined into one state. Each is the others' unrelated text."""
    for _ in range(count):
        room = math.exp(rng.uniform(math.log(SHORTEST_STACK), math.log(LONGEST_STACK)))
        parts, unused = rng.sample(facts, STACK_QUESTIONS - 2), rng.sample(paragraphs, len(paragraphs))
        while unused and sum(len(part["state"]) for part in parts) < room:
            parts.append(unused.pop())
        questions = [rng.choice(list(part["questions"].values())) for part in parts[:STACK_QUESTIONS]]
        rng.shuffle(parts)
        yield record("long_states", rng.choice((" ", "\n\n")).join(part["state"] for part in parts), questions)


def many_options(intents: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    """Choices of one source, each widened with the options of the others."""
    asked = [(row["state"], ask) for row in intents for ask in row["questions"].values() if ask["type"] == "choice"]
    asked = [(state, ask) for state, ask in asked if not catch_all_of(ask)]
    names = sorted({name for _, ask in asked for name in ask["criteria"]})
    for state, ask in rng.sample(asked, min(count, len(asked))):
        offered = [ask["label"], *rng.sample(names, min(len(names), rng.randint(20, 70)))]
        yield record("many_options", state, [ask | {"criteria": dict.fromkeys(offered)}])


def near_twins(count: int, rng: random.Random) -> Iterator[Json]:
    for _ in range(count):
        (pattern, sentence), step = rng.choice(_NUMBERED), rng.choice((1, 1, 2, 5, 10, 25))
        first = step * rng.randint(1, rng.choice((5, 40, 300)))
        names = [pattern.format(first + step * n) for n in range(rng.randint(4, 16))]
        label = rng.choice(names)
        ask = {"type": "choice", "instructions": rng.choice(_WHICH), "criteria": dict.fromkeys(names), "label": label}
        yield record("near_twins", sentence.format(label.replace("_", " ")), [ask])


def unreadable(questions: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    """Random characters, for which every option is as likely as the next."""
    usable = [
        ask for ask in questions if ask["type"] != "choice" or (len(ask["criteria"]) < 6 and not catch_all_of(ask))
    ]
    for ask in rng.choices(usable, k=count):
        alphabet = rng.choice(_ALPHABETS)
        longest = 8 if alphabet.isascii() else 3  # Each of the others is spelled in several tokens.
        state = " ".join("".join(rng.choices(alphabet, k=rng.randint(2, longest))) for _ in range(rng.randint(2, 5)))
        names = range(len(ask["criteria"])) if ask["type"] == "score" else ask.get("criteria") or ("true", "false")
        even = {str(name): 1 / len(names) for name in names}
        yield record("unreadable", state, [ask | {"label": None, "soft_label": even}])
