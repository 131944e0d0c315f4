"""POST /v1/batch."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from schema_head.protocol import Limits
from schema_head.serving.runner import ModelRunner
from schema_head.serving.schedule import Schedule
from schema_head.serving.schemas import BatchResponse
from tests.serving.support import ROUTE, altered, assert_error
from tests.serving.test_records import samples
from tests.serving.test_service import held, wait_for_queue  # noqa: F401
from tests.support import NOUL, assert_same, request, wait_until

BATCH = "/v1/batch"


def many(count):
    return {"requests": [request(f"Note {n}.", NOUL) for n in range(count)]}


def test_each_result_is_that_of_the_request_alone(client):
    bodies = [
        request(permutations=2),
        request("It is late. I waited.", NOUL, evidence=True),
        request() | {"model": "other"},
        request("荷物がまだ届きません。"),
        {"state": "a", "questions": {"q": {"type": "bool"}}},
        "text",
        *many(40)["requests"],
    ]
    response = client.post(BATCH, json={"requests": bodies})
    BatchResponse.model_validate(response.json())
    for body, result in zip(bodies, response.json()["results"], strict=True):
        alone = client.post(ROUTE, json=body)
        if alone.status_code == 200:
            assert_same(result, alone.json())
            assert (result.keys(), result["usage"]) == (alone.json().keys(), alone.json()["usage"])
        else:
            assert result == {"error": alone.json()["error"] | {"status": alone.status_code}}
    counts = samples(client.get("/metrics").text)
    assert (counts["requests_total", "tiny", f"{BATCH} item", "200"], counts["requests_total", "", BATCH, "200"]) == (
        42,
        1,
    )


def test_an_empty_batch_has_no_results(client):
    assert client.post(BATCH, json=many(0)).json() == {"results": []}


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        (request(), "requests", "an array of requests"),
        ([request()], "requests", "an array of requests"),
        (many(1) | {"model": "tiny"}, "model", "Give it in each request"),
        (many(257), "requests", "257 requests and the limit is 256"),
    ],
    ids=["a request", "an array", "a shared field", "too many"],
)
def test_a_malformed_batch_is_refused_whole(client, body, field, cause):
    assert cause in assert_error(client.post(BATCH, json=body), 422, "invalid_request", field)["error"]["message"]


def test_its_requests_share_the_work_limit_and_need_the_key(make_client, scorer):
    ran, tokens = [], scorer.score(many(1)["requests"][0])["usage"]["input_tokens"]
    client = make_client(
        altered(scorer, lambda batch: ran.extend(batch) or scorer.run(batch)), limits=Limits(work=3 * tokens)
    )
    assert (
        "The batch has at least"
        in assert_error(client.post(BATCH, json=many(4)), 422, "too_long", "state")["error"]["message"]
    )
    assert not ran
    assert client.post(BATCH, json=many(3)).status_code == 200
    assert_error(make_client(api_key="key").post(BATCH, json=many(1)), 401, "unauthorized")


def test_a_single_request_waits_for_only_a_few_of_them(make_client, scorer, monkeypatch):
    monkeypatch.setattr(ModelRunner, "seconds", lambda *_: 0.01)
    order, release = [], threading.Event()

    def run(batch):
        release.wait(30)
        order.extend(plan.request.state for plan in batch)
        return scorer.run(batch)

    client = make_client(altered(scorer, run, max_batch_requests=2))
    with ThreadPoolExecutor() as pool:
        batches = [pool.submit(client.post, BATCH, json=many(30)) for _ in range(3)]
        wait_for_queue(client, 4)
        single = pool.submit(client.post, ROUTE, json=request("Single.", NOUL))
        wait_for_queue(client, 5)
        release.set()
    assert single.result().status_code == 200
    assert order.index("Single.") <= 4
    assert all("answers" in one for batch in batches for one in batch.result().json()["results"])


@pytest.mark.parametrize(("policy", "seconds"), [({"max_queue": 4}, 0.01), ({}, 2)], ids=["places", "time"])
def test_batches_cannot_fill_the_queue(make_client, held, monkeypatch, policy, seconds):  # noqa: F811
    scorer, entered, release = held
    monkeypatch.setattr(ModelRunner, "seconds", lambda *_: seconds)
    client = make_client(scorer, **policy)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, BATCH, json=many(20))
        assert entered.wait(30)
        refused, single = client.post(BATCH, json=many(20)), pool.submit(client.post, ROUTE, json=request())
        release.set()
    assert_error(refused, 429, "engine_overloaded")
    assert single.result().status_code == 200
    assert all("answers" in one for one in first.result().json()["results"])
    assert client.post(BATCH, json=many(20)).status_code == 200


def test_slow_requests_are_queued_one_at_a_time_and_wait_for_a_full_queue(make_client, held, monkeypatch):  # noqa: F811
    scorer, entered, release = held
    refusals, admit = [], Schedule.admit

    def counting(*given):
        refusals.append(1)
        admit(*given)
        refusals.pop()

    monkeypatch.setattr(ModelRunner, "seconds", lambda *_: 70)
    monkeypatch.setattr(Schedule, "admit", counting)
    client = make_client(scorer)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.post, ROUTE, json=request())
        assert entered.wait(30)
        batch = pool.submit(client.post, BATCH, json=many(5))
        wait_until(lambda: len(refusals) > 1)
        release.set()
    assert [one["metadata"]["batch_requests"] for one in batch.result().json()["results"]] == [1] * 5


def test_what_is_answered_before_the_deadline_is_kept(make_client, scorer, monkeypatch):
    monkeypatch.setattr(ModelRunner, "seconds", lambda *_: 0.001)
    release = threading.Event()

    def run(batch):
        if batch[0].request.state != "Note 0.":
            release.wait(30)
        return scorer.run(batch)

    client = make_client(altered(scorer, run, max_batch_requests=1), request_timeout=3)
    first, *late = client.post(BATCH, json=many(5)).json()["results"]
    release.set()
    assert ("answers" in first, {one["error"]["code"] for one in late}) == (True, {"engine_timeout"})
