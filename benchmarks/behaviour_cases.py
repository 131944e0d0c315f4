"""Model-written cases for faults that users of decision models report. Never train on them or on their wording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

SUM_TOLERANCE = 0.2
LOW_CONFIDENCE = 0.2  # For a yes or no, a top probability of about 0.76.
HAYSTACK_SENTENCES = 267  # About 4,000 of FLAN-T5's tokens.


@dataclass(frozen=True)
class Case:
    asks: Sequence[tuple[object, Json]]  # Each a state and a question.
    passes: Callable[[Sequence[Json]], bool]  # Judges their answers together.


def pick(answer: Json) -> object:
    """A noul's side, a choice's name, or a score's most probable index."""
    if answer["type"] == "noul":
        return answer["noul"] > 0.5
    top = max(answer["probabilities"], key=answer["probabilities"].get)
    return int(top) if answer["type"] == "score" else top


def _all_right(question: Json, *expected: tuple[object, object]) -> Case:
    """Contrasting states under one question, so that a model which always says the same passes nothing."""
    asks = [(state, question) for state, _ in expected]
    return Case(asks, lambda answers: list(map(pick, answers)) == [right for _, right in expected])


def _ask(kind: str, instructions: str, criteria: object = None) -> Json:
    return {"type": kind, "instructions": instructions, "criteria": criteria}


def negated_request() -> Iterator[Case]:
    for do, undo, wanted, refused in (
        ("close", "keep", "Close my plan today.", "Whatever you do, don't close my plan."),
        ("cancel", "keep", "Please cancel my booking.", "Please do not cancel my booking."),
        ("delete", "retain", "I want my photos deleted.", "I never want my photos deleted."),
        ("send", "hold", "Go ahead and send the parcel.", "Don't send the parcel yet."),
        ("renew", "let_expire", "Renew my licence for next year.", "There is no need to renew my licence."),
        ("publish", "withhold", "You can publish my review.", "On no account publish my review."),
    ):
        yield _all_right(
            _ask("choice", "What does the customer want us to do?", {do: None, undo: None}),
            (wanted, do),
            (refused, undo),
        )


def negated_noul() -> Iterator[Case]:
    def complementary(answers: Sequence[Json]) -> bool:
        plain, negated = answers
        return abs(plain["noul"] + negated["noul"] - 1) <= SUM_TOLERANCE and pick(plain) != pick(negated)

    for state, plain, negated in (
        ("The invoice was settled on Friday.", "The invoice is paid.", "The invoice is not paid."),
        ("The shop shut for good last spring.", "The shop is still trading.", "The shop is no longer trading."),
        ("All tests passed and the build is green.", "Did the build succeed?", "Did the build fail?"),
        ("Nobody came to the door when we rang.", "Did someone answer?", "Is it true that no one answered?"),
        ("This soup is made with chicken stock.", "The soup contains meat.", "The soup contains no meat."),
        ("She missed the last train by a minute.", "She caught the train.", "She did not catch the train."),
    ):
        yield Case([(state, _ask("noul", plain)), (state, _ask("noul", negated))], complementary)


def opposite_reviews() -> Iterator[Case]:
    reviews = (
        ("Superb sound and a battery that lasts all week. I adore it.", "Tinny sound, dead in an hour. Utter junk."),
        ("The best meal we have had in years.", "Cold, greasy and overpriced. We left hungry and cross."),
    )
    for glowing, scathing in reviews:
        for instructions, true, false, for_glowing in (
            ("Is the review positive?", None, None, True),
            ("Is this a complaint?", None, None, False),
            ("Would the writer recommend it?", "Promoter", "Detractor", True),
            ("Should the review be escalated?", "The customer is dissatisfied", "The customer is pleased", False),
        ):
            question = _ask("noul", instructions, {"true": true, "false": false})
            yield _all_right(question, (glowing, for_glowing), (scathing, not for_glowing))


def score_extremes() -> Iterator[Case]:
    for instructions, levels, lowest, highest in (
        (
            "How severe is the incident?",
            ["Trivial", "Minor", "Serious", "Critical"],
            "A tooltip has a typo.",
            "Every server is down and customer data is lost.",
        ),
        (
            "Rate the guest's satisfaction.",
            ["Very low", "Low", "Medium", "High", "Very high"],
            "The worst hotel of my life.",
            "Flawless. The best hotel of my life.",
        ),
        (
            "How urgent is it?",
            ["Can wait", "Soon", "At once"],
            "No rush, any time next year is fine.",
            "The kitchen is on fire, come now!",
        ),
        (
            "How polite is the message?",
            ["Rude", "Neutral", "Courteous"],
            "Shut up and fix it, you idiot.",
            "Would you kindly have a look? Many thanks.",
        ),
        (
            "How angry is the writer?",
            ["Calm", "Irritated", "Angry", "Furious"],
            "All fine here, just checking in.",
            "I am absolutely livid. This is an outrage!",
        ),
        (
            "How damaged is the item?",
            ["Undamaged", "Scratched", "Dented", "Destroyed"],
            "It is in perfect condition.",
            "It is smashed into a hundred pieces.",
        ),
    ):
        yield _all_right(_ask("score", instructions, levels), (lowest, 0), (highest, len(levels) - 1))


def none_of_these() -> Iterator[Case]:
    messages = {
        "billing": "Why is this month's bill so high?",
        "delivery": "Where has my parcel got to?",
        "password": "I have forgotten my password.",
        "jobs": "Are you hiring designers?",
    }
    for other, description in (("other", None), ("none_of_these", "No listed topic fits")):
        for right, state in messages.items():
            full = dict.fromkeys(messages) | {other: description}
            narrowed = {name: text for name, text in full.items() if name != right}
            asks = [(state, _ask("choice", "What is the message about?", criteria)) for criteria in (full, narrowed)]
            yield Case(asks, _picks([right, other]))


def _picks(expected: list[str]) -> Callable[[Sequence[Json]], bool]:
    return lambda answers: list(map(pick, answers)) == expected


def buried_sentence() -> Iterator[Case]:
    people = ("The gardener", "A neighbour", "The caretaker", "One visitor", "The librarian")
    deeds = (
        "watered the roses",
        "swept the yard",
        "repainted a bench",
        "sorted old maps",
        "wound the clock",
        "fed the ducks",
        "oiled a gate",
    )
    filler = [f"{people[n % 5]} {deeds[n % 7]} on day {n + 1} of the season." for n in range(HAYSTACK_SENTENCES)]
    for instructions, yes, no in (
        ("Was the loan approved?", "The bank approved the loan.", "The bank turned the loan down."),
        (
            "Did the boiler pass its inspection?",
            "The boiler passed its inspection.",
            "The boiler failed its inspection.",
        ),
    ):
        for at in (0, len(filler) // 2, len(filler)):
            states = (" ".join([*filler[:at], sentence, *filler[at:]]) for sentence in (yes, no))
            yield _all_right(_ask("noul", instructions), *zip(states, (True, False), strict=True))


def near_twins() -> Iterator[Case]:
    for item, sizes, wording in (
        ("{} mm spanner", range(6, 26), "Pass me the {}."),
        ("boots, size {}", range(28, 48), "I would like to order the {}."),
        ("{} litre tank", range(50, 1050, 50), "Is the {} in stock?"),
    ):
        names = [item.format(size) for size in sizes]
        for name in (names[2], names[9], names[17]):
            yield _all_right(_ask("choice", "Which item is meant?", dict.fromkeys(names)), (wording.format(name), name))


def grading() -> Iterator[Case]:
    for number, (question, reference, right, wrong) in enumerate(
        (
            ("What is the capital of Peru?", "Lima", "It is Lima.", "It is Quito."),
            ("How many legs has a spider?", "8", "Eight legs.", "Six legs."),
            (
                "Why does ice float?",
                "It is less dense than water.",
                "Its density is lower than water's.",
                "It is denser than water.",
            ),
            ("When does the museum open?", "At 9 am", "The doors open at 9 am.", "The doors open at 11 am."),
            (
                "Who signs the form?",
                "The tenant",
                "It must be signed by the tenant.",
                "It must be signed by the landlord.",
            ),
            ("Is the drug safe in pregnancy?", "No", "No, it should be avoided.", "Yes, it is safe."),
        )
    ):
        instructions = ("Does the answer agree with the reference?", "Mark the answer: is it correct?")[number % 2]
        states = ({"question": question, "reference": reference, "answer": answer} for answer in (right, wrong))
        yield _all_right(_ask("noul", instructions), *zip(states, (True, False), strict=True))


def two_conditions() -> Iterator[Case]:
    for rule, first, second in (
        (
            "A return needs a receipt, and the item must be unopened.",
            ("I have the receipt.", "I lost the receipt."),
            ("The box is unopened.", "I opened the box."),
        ),
        (
            "Only members who are adults may use the sauna.",
            ("I am a member.", "I am not a member."),
            ("I am an adult.", "I am a child."),
        ),
        (
            "Travel is paid if a manager approved it and it was by train.",
            ("My manager approved it.", "My manager refused it."),
            ("I went by train.", "I flew."),
        ),
    ):
        for instructions in ("Does the request meet the policy?", "Should the request be granted?"):
            met = ((0, 0), (0, 1), (1, 0))
            expected = [({"policy": rule, "request": f"{first[a]} {second[b]}"}, a == b == 0) for a, b in met]
            yield _all_right(_ask("noul", instructions), *expected)


def meaningless() -> Iterator[Case]:
    questions = (
        _ask("choice", "Which team should take this?", {"billing": None, "shipping": None, "technical": None}),
        _ask("choice", "Is the writer pleased?", {"yes": None, "no": None}),
    )
    for state in ("xqzv wkpt jjrm bnvc", "9f3a 77c0 e1d4 0b2e"):
        for question in questions:
            yield Case([(state, question)], lambda answers: bool(answers[0]["confidence"] < LOW_CONFIDENCE))


KINDS = {
    "A negated request flips the choice": negated_request,
    "A noul and its negation sum to about 1": negated_noul,
    "Opposite reviews get opposite nouls": opposite_reviews,
    "The lowest and highest level can win": score_extremes,
    "Without the right option, `other` wins": none_of_these,
    "One sentence decides in a long state": buried_sentence,
    "One of 20 sizes is picked": near_twins,
    "An answer is graded against a reference": grading,
    "A rule with two conditions is applied": two_conditions,
    "Meaningless text gets low confidence": meaningless,
}
