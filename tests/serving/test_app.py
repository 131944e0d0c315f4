import json
import re

import pytest

from schema_head import Grader
from schema_head.api.model import Model
from schema_head.serving.body import zstd
from tests.serving.support import ROUTE, altered, assert_error
from tests.support import QUESTIONS, assert_same, choice, request


def test_the_response(client, scorer):
    response = client.post(ROUTE, json=request(permutations=2))
    body = response.json()
    assert_same(body, scorer.score(request(permutations=2)))
    assert (list(body), body["model"], list(body["answers"])) == (
        ["model", "answers", "usage", "metadata"],
        "tiny",
        list(QUESTIONS),
    )
    assert body["answers"]["urgent"].keys() == {"type", "noul"}
    assert {"evaluations": 6, "prefills": 2, "batch_requests": 1, "cached_tokens": 0}.items() <= body[
        "metadata"
    ].items()
    assert body["metadata"]["adapter_elapsed_ms"] >= body["metadata"]["prefill_ms"] + body["metadata"]["head_ms"] > 0


def test_odd_ids_and_names_come_back_unchanged(client):
    names = ["items[0]", "a\nb", "half \ud83d", "日本", " a.b "]
    questions = {name: {"type": "choice", "criteria": dict.fromkeys(names)} for name in names}
    answers = client.post(ROUTE, content=json.dumps(request("\ud83d", questions))).json()["answers"]
    assert list(answers) == list(answers[names[0]]["probabilities"]) == names


def test_info_routes(client):
    assert client.get("/health").json() == {"status": "ok"}
    models = client.get("/v1/models").json()
    assert [(m["name"], m["release_date"]) for m in models["models"]] == [
        ("tiny", "2026-01-02"),
        ("jev-latest", "2026-01-02"),
    ]
    assert [entry["id"] for entry in models["data"]] == ["tiny"]
    for route in ("model_info", "server_info"):
        assert client.get(f"/{route}").json() == client.get(f"/get_{route}").json()
    assert client.get("/model_info").json()["has_image_understanding"] is False
    assert {"context_length": 8192, "dtype": "float32"}.items() <= client.get("/server_info").json().items()


def test_slashes_and_queries_change_nothing(client):
    assert client.post(f"{ROUTE}/?a=1", json=request(), follow_redirects=False).status_code == 200
    assert client.get("/health/", follow_redirects=False).status_code == 200


@pytest.mark.parametrize("name", [None, "tiny", "jev-1.13", "decision-model"])
def test_aliases_get_the_served_name(client, name):
    assert client.post(ROUTE, json={**request(), "model": name}).json()["model"] == "tiny"


def test_an_unknown_model(client, make_client, scorer):
    body = {**request(), "model": "other"}
    assert_error(client.post(ROUTE, json=body), 404, "model_not_found", "model")
    assert make_client(altered(scorer, any_model_name=True)).post(ROUTE, json=body).json()["model"] == "tiny"


def test_error_envelopes(client):
    assert_error(client.get("/nowhere"), 404, "not_found")
    assert_error(client.get(ROUTE), 405, "method_not_allowed")
    assert_error(client.post(ROUTE, content=b"{"), 422, "invalid_json")
    assert_error(
        client.post(ROUTE, json={**request(), "images": ["data:image/png;base64,"]}), 422, "bad_image", "images"
    )
    many = assert_error(
        client.post(ROUTE, json=request("", {"a.b": choice(256)})), 422, "bad_option_count", "questions.a.b.criteria"
    )
    assert (many["error"]["type"], many["detail"][0]["loc"]) == (
        "too_many_options",
        ["body", "questions", "a.b", "criteria"],
    )
    long = assert_error(client.post(ROUTE, json=request("the " * 9000)), 422, "too_long", "state")
    assert (long["error"]["type"], long["detail"][0]["type"]) == ("state_too_long", "max_tokens_exceeded")


def test_the_api_key(client, make_client):
    assert client.get("/v1/models", headers={"authorization": "Bearer anything"}).status_code == 200
    locked = make_client(api_key="secret")
    for headers in (
        {},
        {"authorization": "Bearer wrong"},
        {"authorization": "Basic secret"},
        {"authorization": b"Bearer \xe9"},
    ):
        refused = assert_error(locked.post(ROUTE, json=request(), headers=headers), 401, "unauthorized")
        assert refused["detail"]["error_type"] == "authentication_error"
    assert locked.get("/v1/models/").status_code == 401
    assert locked.post(ROUTE, json=request(), headers={"authorization": "bearer secret"}).status_code == 200
    assert locked.get("/health").status_code == 200


def test_compressed_bodies(client):
    data, headers = json.dumps(request()).encode(), {"content-encoding": "zstd"}
    two_frames = zstd.compress(data[:20]) + zstd.compress(data[20:])
    assert_same(client.post(ROUTE, content=two_frames, headers=headers).json(), client.post(ROUTE, content=data).json())
    for broken in (data, zstd.compress(data)[:-5]):
        assert_error(client.post(ROUTE, content=broken, headers=headers), 422, "invalid_json")
    assert_error(client.post(ROUTE, content=data, headers={"content-encoding": "br"}), 415, "unsupported_encoding")


def test_the_openapi_document_describes_the_routes(make_client):
    document = make_client(api_key="secret").get("/openapi.json").json()
    client = make_client()
    for path, operations in document["paths"].items():
        ((method, operation),) = operations.items()
        assert str(client.request(method, path).status_code) in operation["responses"]
        assert ("security" in operation) == path.startswith("/v1/")
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert named == document["components"]["schemas"].keys() > {"Choice", "ChoiceAnswer", "DecisionRequest"}


def test_a_top_level_temperature_counts_unless_options_have_one(client):
    def used(**fields):
        return client.post(ROUTE, json=request() | fields).json()["metadata"]["temperature"]

    assert [used(temperature=value) for value in (2, 0.5, 0, "hot", True, 10**400)] == [2, 0.5, 1, 1, 1, 1]
    assert used(temperature=2, options={"temperature": 3}) == 3


def test_deepeval_gets_the_detail_that_it_knows(client):
    response = client.post(ROUTE, json=request({"test_case": "the " * 9000}, {"q_0": {"type": "noul"}}))
    assert (response.status_code, response.json()["detail"]["error_type"]) == (422, "max_tokens_exceeded")


def test_the_playgrounds_grader_is_guarded_and_agrees_with_the_library(make_client, scorer):
    client, route = make_client(api_key="key"), "/playground/grade"
    row = {"context": "The box is red. It is late.", "answer": "Hi! The box is blue. It is here."}
    assert_error(client.post(route, json=row), 401, "unauthorized")
    client.headers["authorization"] = "Bearer key"
    found, expected = client.post(route, json=row).json(), Grader(Model("tiny", scorer, None)).faithfulness(**row)
    assert [claim["probability"] for claim in found["claims"]] == pytest.approx(
        [one.probability for one in expected.claims], abs=1e-4
    )
    assert (found["model"], found["skipped"]) == ("tiny", ["Hi!"])
    assert_error(client.post(route, json={"context": 1}), 422, "invalid_request")
    assert_error(client.post(route, json=row | {"answer": "a" * 50_001}), 422, "too_long", "answer")
