"""Graders in pytest, on a running server. pytest examples/test_grader.py"""

import os

import pytest

import schema_head

URL = os.environ.get("SCHEMA_HEAD_URL", "http://127.0.0.1:30171")
QUESTION, REFERENCE = "When is the shop closed?", "On Sundays"
CONTEXT = ["The shop opens at nine. It is closed on Sundays.", "Returns are free within 30 days."]


@pytest.fixture(scope="session")
def grader() -> schema_head.Grader:
    return schema_head.Grader(schema_head.load(URL))


def test_the_answer_is_right_and_keeps_to_its_context(grader: schema_head.Grader) -> None:
    answer = "The shop is closed on Sundays."  # Call the system under test here.
    assert grader.correctness(question=QUESTION, answer=answer, reference=REFERENCE).passed
    assert grader.faithfulness(answer=answer, context=CONTEXT).passed  # A failure shows the claims at fault.


def test_the_grader_can_fail(grader: schema_head.Grader) -> None:
    result = grader.faithfulness(answer="The shop is closed on Sundays. Returns cost five euros.", context=CONTEXT)
    assert result.unsupported == ["Returns cost five euros."]
