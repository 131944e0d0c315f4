"""A grader in pytest: it passes answers that agree with a reference. pytest examples/test_grader.py"""

import os
from collections.abc import Iterator

import pytest
from typesafe_sdk import TypeSafeClient

URL = os.environ.get("SCHEMA_HEAD_URL", "http://127.0.0.1:30171")
QUESTION, REFERENCE = "Which gas do plants take in for photosynthesis?", "Carbon dioxide"


@pytest.fixture(scope="session")
def client() -> Iterator[TypeSafeClient]:
    with TypeSafeClient(base_url=URL, api_key=os.environ.get("SCHEMA_HEAD_API_KEY", "any"), timeout=120) as client:
        yield client


def agreement(client: TypeSafeClient, answer: str) -> float:
    state = {"question": QUESTION, "reference": REFERENCE, "answer": answer}
    response = client.system_one(
        state, {"agrees": {"type": "noul", "instructions": "Does the answer agree with the reference?"}}
    )
    return response.nouls["agrees"].noul


def test_a_right_answer_passes(client: TypeSafeClient) -> None:
    answer = "They absorb carbon dioxide from the air."  # Call the system under test here.
    assert agreement(client, answer) > 0.5


def test_the_grader_can_fail(client: TypeSafeClient) -> None:
    assert agreement(client, "They take in helium.") < 0.5
