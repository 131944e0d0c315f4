"""People's verdicts on answers, asked again as grades and as comparisons."""

import random
from collections.abc import Iterator, Sequence

from mixture.records import Json, record

_GRADES = {
    "Rate the quality of the response.": ["Poor", "Fair", "Good", "Excellent"],
    "How good is the response?": ["1", "2", "3", "4", "5"],
    "Score the response for accuracy.": ["1 - wrong", "2 - mostly wrong", "3 - mixed", "4 - mostly right", "5 - right"],
    "How useful is this to the person who asked?": ["Useless or misleading", "Of some use", "Just what was needed"],
    "Mark it.": ["fail", "weak", "pass", "strong"],
}
_SIDES = (("response_a", "response_b", "A", "B"), ("answer_1", "answer_2", "answer_1", "answer_2"))
_BETTER = ("Which response is better?", "Pick the more accurate one.", "Which should the user be shown?")
_STUDENT_LEVELS = {
    "contradictory": "Conflicts with the reference",
    "incorrect": "Incomplete or beside the point",
    "correct": "Says what the reference says",
}
END_SHARE = 0.7  # A verdict of right or wrong does not say how much, so the next level gets the rest.


def _judged(rows: Sequence[Json]) -> list[tuple[Json, bool]]:
    """EVOUNA's states that have fields, and whether the response is right."""
    asked = [(row["state"], row["questions"]["correct"]) for row in rows if isinstance(row["state"], dict)]
    return [(state, ask["label"] != ("wrong" in ask["instructions"])) for state, ask in asked]


def grades(rows: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    for state, right in rng.choices(_judged(rows), k=count):
        instructions, levels = rng.choice(list(_GRADES.items()))
        shares = [END_SHARE, 1 - END_SHARE] + [0.0] * (len(levels) - 2)
        ask = {"type": "score", "instructions": instructions, "criteria": levels, "label": None}
        yield record("grades", state, [ask | {"soft_label": shares[::-1] if right else shares}])


def comparisons(rows: Sequence[Json], count: int, rng: random.Random) -> Iterator[Json]:
    """A response against a few words: a wrong one against the reference, or a right one against a wrong answer."""
    judged = _judged(rows)
    for state, right in rng.choices(judged, k=count):
        other = rng.choice([one for one, _ in judged if one["reference"] != state["reference"]])
        short = (other if right else state)["reference"].split("/")[0]
        first, second, *names = rng.choice(_SIDES)
        pair = rng.sample([(state["response"], right), (short, not right)], 2)
        fields = {"question": state["question"], "reference": state["reference"], first: pair[0][0], second: pair[1][0]}
        ask = {"type": "choice", "instructions": rng.choice(_BETTER), "criteria": dict.fromkeys(names)}
        yield record("comparisons", fields, [ask | {"label": names[pair[1][1]]}])


def student_levels(rows: Sequence[Json]) -> Iterator[Json]:
    """The three-way verdicts on students' answers as a score, from the last row back."""
    ask = {"type": "score", "instructions": "How right is the answer?", "criteria": list(_STUDENT_LEVELS.values())}
    for row in reversed(rows):
        if (verdict := row["questions"]["grade"]["label"]) in _STUDENT_LEVELS:
            yield record("student_levels", row["state"], [ask | {"label": list(_STUDENT_LEVELS).index(verdict)}])
