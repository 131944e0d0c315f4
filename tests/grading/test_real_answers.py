"""The default model on answers as chatbots write them. All rows are model-written and model-labelled."""

import json

import pytest

import schema_head
from tests.support import FIXTURES

ROWS = [json.loads(line) for line in (FIXTURES / "answers.jsonl").read_text(encoding="utf-8").splitlines()]
MARGIN = 0.05  # A verdict nearer a tie would depend on the processor's rounding.
RETURNS, PLANS = "Returns are free within 30 days.", "Basic is 10 euros and Pro is 30 euros."
HOURS = ["The library is open from 9:00 to 18:00 on weekdays.", "It is closed on public holidays."]
SALE, TICKETS = "The sale runs from 3 to 17 June.", "Tickets cost between 12 and 40 euros."


def known_failure(*case):
    """It is strict, so a model that mends the case must take the mark away."""
    return pytest.param(*case, marks=pytest.mark.xfail(strict=True, reason="large@4 gets it wrong, or is unsure"))


def assert_clear(probability, label):
    assert (probability if label else 1 - probability) > 0.5 + MARGIN


@pytest.fixture(scope="module")
def model(server):
    return schema_head.load(server["serving"])


@pytest.fixture(scope="module")
def grader(model):
    return schema_head.Grader(model)


@pytest.mark.parametrize(
    ("context", "answer", "label"),
    [
        (RETURNS, f"Hi there! {RETURNS}", True),
        (RETURNS, "The documents do not say who pays for gift wrapping.", True),
        (RETURNS, "The documents do not say whether returns are free.", False),
        (PLANS, "## Basic\n- Costs 30 euros\n## Pro\n- Costs 10 euros", False),
        # One end of a range.
        (HOURS, "On weekdays the library opens at 9:00.", True),
        (HOURS, "On weekdays the library closes at 9:00.", False),
        known_failure(HOURS, "On weekdays the library closes at 18:00.", True),
        known_failure(SALE, "The sale ends on 17 June.", True),
        (SALE, "The sale ends on 3 June.", False),
        known_failure(TICKETS, "The cheapest ticket costs 12 euros.", True),
        (TICKETS, "The cheapest ticket costs 40 euros.", False),
    ],
)
def test_faithfulness(grader, context, answer, label):
    assert_clear(grader.faithfulness(answer=answer, context=context, evidence=False).probability, label)


@pytest.mark.parametrize("question", ["", "Can I renew a book?"])
def test_a_short_invention_fails_its_answer(grader, question):
    context = ["A book may be renewed twice, online or at the desk."]
    answer = "A book may be renewed twice. Each renewal costs two euros."
    result = grader.faithfulness(answer=answer, context=context, question=question, evidence=False)
    assert_clear(result.probability, False)


@pytest.mark.parametrize(
    ("answer", "label"),
    [("Basic is 10 euros.", False), ("| Plan | Price |\n|-|-|\n| Basic | 10 euros |\n| Pro | 30 euros |", True)],
)
def test_correctness_wants_the_whole_answer(grader, answer, label):
    result = grader.correctness(question="What do the plans cost?", reference=PLANS, answer=answer)
    assert_clear(result.probability, label)


GAS = {"question": "Which gas do plants take in for photosynthesis?", "reference": "Carbon dioxide"}
PLANET = {"question": "Which planet is nearest to the sun?", "reference": "Mercury"}


@pytest.mark.parametrize(
    ("fields", "answer", "label"),
    [
        (GAS, "They absorb carbon dioxide from the air.", True),
        (GAS, "They absorb helium from the air.", False),
        (PLANET, "The nearest one is Mercury.", True),
        (PLANET, "The nearest one is Mars.", False),
    ],
)
def test_options_that_speak_of_sameness(model, fields, answer, label):
    criteria = {"true": "It says the same as the reference", "false": "It says something else"}
    question = {"type": "noul", "instructions": "Does the answer agree with the reference?", "criteria": criteria}
    (row,) = model.predict([fields | {"answer": answer}], {"correct": question})
    assert_clear(row.answers["correct"].noul, label)


@pytest.mark.full
def test_nearly_all_answers_are_graded_rightly(grader):
    def passed(row):
        quickly = {"evidence": False} if row["grader"] == "faithfulness" else {}
        return getattr(grader, row["grader"])(**row["fields"], **quickly).passed

    (chinese,) = (row for row in ROWS if row["source"] == "chinese")
    with pytest.raises(schema_head.RequestError, match="cannot read"):
        passed(chinese)
    wrong = [row for row in ROWS if row is chinese or passed(row) != row["label"]]
    assert len(ROWS) - len(wrong) >= 96, wrong
    assert sum(not row["label"] for row in wrong) <= 2, wrong
