"""Labelled records as plain JSON, and the changes that keep their labels true."""

import random
import re
from typing import Any

Json = dict[str, Any]

CATCH_ALLS = {
    "something_else": "Anything not listed",
    "none": "No option applies",
    "unknown": "Fits none of the categories",
    "out_of_scope": "Outside all of the above",
    "Other": "Everything else",
    "none of the above": "The rest",
    "no_match": "Nothing here matches",
    "misc": "Unrelated to the other choices",
}
_IS_CATCH_ALL = re.compile(r"other|none.*|something.else|out.of.scope|no.match|unknown|unsupported|fallback", re.I)


def record(source: str, state: object, questions: list[Json]) -> Json:
    return {"source": source, "state": state, "questions": {f"q{n}": ask for n, ask in enumerate(questions)}}


def noul(instructions: str, label: bool) -> Json:
    return {"type": "noul", "instructions": instructions, "label": label}


def reversed_noul(question: Json, instructions: str) -> Json:
    """The question under a wording whose answer is the reverse."""
    twin = question | {"instructions": instructions, "label": not question["label"]}
    if criteria := question.get("criteria"):
        twin["criteria"] = {"true": criteria["false"], "false": criteria["true"]}
    return twin


def catch_all_of(question: Json) -> str | None:
    return next((name for name in question["criteria"] if _IS_CATCH_ALL.fullmatch(name)), None)


def with_catch_all(question: Json, rng: random.Random) -> tuple[Json, str]:
    name = rng.choice(list(CATCH_ALLS))
    described = any(question["criteria"].values()) or rng.random() < 0.3
    return question | {"criteria": question["criteria"] | {name: CATCH_ALLS[name] if described else None}}, name


def without_gold(question: Json, catch_all: str) -> Json:
    criteria = {name: text for name, text in question["criteria"].items() if name != question["label"]}
    return question | {"criteria": criteria, "label": catch_all}
