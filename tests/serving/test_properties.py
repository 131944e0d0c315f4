"""Generated requests, with a fixed seed: none gets a 5xx, and every answer is a distribution."""

import json
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from schema_head.protocol.answers import Response
from schema_head.serving import schemas
from schema_head.serving.app import create_app
from schema_head.serving.policy import Policy
from tests.serving.support import ROUTE

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

strings = st.text(st.characters(), max_size=12) | st.sampled_from(
    ["</s>", "<|im_end|>", "[IMG]", "\ud83d", "\n", "a.b"]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | strings
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(strings, inner), max_leaves=5)
texts = values.filter(lambda value: not isinstance(value, int | float))
names = strings.filter(str.strip)


def question(kind, criteria):
    return st.fixed_dictionaries({"type": st.just(kind), "criteria": criteria}, optional={"instructions": texts})


questions = (
    question("choice", st.dictionaries(names, texts, min_size=1, max_size=6))
    | question("score", st.lists(texts, min_size=1, max_size=10))
    | question("noul", st.none() | st.dictionaries(st.sampled_from(["true", "false"]), texts))
)
options = st.fixed_dictionaries(
    {},
    optional={
        "temperature": st.floats(min_value=0, exclude_min=True, allow_infinity=False),
        "permutations": st.integers(1, 16),
        "return_logprobs": st.booleans(),
    },
)
requests = st.fixed_dictionaries(
    {"state": texts, "questions": st.dictionaries(names, questions, min_size=1, max_size=3), "options": options}
)
DECISION = {
    "input": [{"role": "user", "content": [{"type": "input_text", "text": "a"}]}],
    "questions": [
        {"type": "predicate", "name": "p", "instructions": "a"},
        {"type": "choice", "instructions": "a", "choices": [{"value": True, "description": "b"}, {"value": "c"}]},
        {"type": "score", "instructions": "a", "levels": [{"label": "b", "description": "c"}]},
    ],
}


@pytest.fixture(scope="module", params=["scorer", "published"])
def client(request):
    with TestClient(create_app(request.getfixturevalue(request.param), Policy()).asgi) as client:
        yield client


def assert_distributions(body, response):
    Response.model_validate(response)
    assert list(response["answers"]) == list(body["questions"])
    for asked, answer in zip(body["questions"].values(), response["answers"].values(), strict=True):
        assert answer["type"] == asked["type"]
        if shares := answer.get("probabilities"):
            assert len(shares) == len(asked["criteria"])
            assert math.isclose(sum(shares.values()), 1)
        if asked["type"] == "choice":
            assert shares[answer["choice"]] == max(shares.values())


def spoil(draw, value):
    """A copy with one part replaced or removed."""
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 4))):
        return draw(values | st.floats())
    copy = value.copy()
    key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if draw(st.integers(0, 4)):
        copy[key] = spoil(draw, copy[key])
    else:
        del copy[key]
    return copy


@SEEDED
@given(requests)
def test_a_valid_request_gets_distributions(client, body):
    body = json.loads(data := json.dumps(body))  # Two halves of an emoji become one.
    response = client.post(ROUTE, content=data)
    if response.json().get("error", {}).get("code") == "unreadable_text":
        assert response.status_code == 422
        assert not json.dumps(body, ensure_ascii=False).isascii()
        return
    assert response.status_code == 200, response.text
    assert_distributions(body, response.json())


@SEEDED
@given(requests, st.data())
def test_a_spoiled_request_is_answered_or_explained(client, body, data):
    body |= data.draw(
        st.sampled_from([{}, {"images": ["data:image/png;base64,"]}, {"assets": {"a": {"data_base64": ""}}}])
    )
    response = client.post(ROUTE, content=(sent := json.dumps(spoil(data.draw, body))))
    assert response.status_code in (200, 422), response.text
    if response.status_code == 200:
        assert_distributions(json.loads(sent), response.json())
    else:
        schemas.Error.model_validate(response.json())


@SEEDED
@given(st.data())
def test_a_spoiled_decision_is_answered_or_explained(client, data):
    response = client.post("/v1/decisions", content=json.dumps(spoil(data.draw, DECISION)))
    {200: schemas.DecisionResponse, 422: schemas.Error}[response.status_code].model_validate(response.json())


@SEEDED
@given(st.binary(), st.sampled_from(["", "zstd"]), st.sampled_from(["", "multipart/form-data; boundary=a"]))
def test_any_bytes_are_refused_with_a_reason(client, data, encoding, kind):
    response = client.post(ROUTE, content=data, headers={"content-encoding": encoding, "content-type": kind})
    assert response.status_code == 422
    assert response.json()["error"]["message"]
