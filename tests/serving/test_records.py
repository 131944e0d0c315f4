"""The metrics and the log."""

import json

from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from schema_head.serving.access import BUFFERED_BYTES, AccessLog, Entry
from schema_head.serving.app import create_app
from schema_head.serving.policy import Policy
from tests.serving.support import ROUTE
from tests.support import request

KEY = {"authorization": "Bearer private-key"}


def call_privately(client):
    """Every word that the caller chooses holds `private`."""
    questions = {"private": {"type": "choice", "instructions": "private", "criteria": {"private": "private"}}}
    body = request("private", questions)
    return [
        client.post(f"{ROUTE}?private", json=body, headers=KEY | {"x-request-id": "private"}),
        client.post(ROUTE, json=body | {"model": "private"}, headers=KEY),
        client.post(ROUTE, json=request("", {"private": {"type": "private"}}), headers=KEY),
        client.post(ROUTE, json=body, headers={"authorization": "Bearer private"}),
        client.request("PRIVATE", "/private"),
    ]


def samples(page):
    return {
        (sample.name.removeprefix("schema_head_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }


def test_metrics_count_by_model_and_hold_nothing_of_the_callers(make_client):
    client = make_client(api_key="private-key")
    answered, *_ = call_privately(client)
    page = client.get("/metrics").text
    assert "private" not in page.lower()
    assert {
        ("requests_total", "tiny", ROUTE, "200"): 1,
        ("requests_total", "", ROUTE, "422"): 1,
        ("requests_total", "", ROUTE, "401"): 1,
        ("requests_total", "", "other", "404"): 1,
        ("request_seconds_count", "tiny"): 1,
        ("batch_requests_sum", "tiny"): 1,
        ("input_tokens_total", "tiny"): answered.json()["usage"]["input_tokens"],
        ("queue_requests", "tiny"): 0,
        ("queue_seconds", "tiny"): 0,
    }.items() <= samples(page).items()


def test_each_request_has_one_line_with_its_id_and_nothing_of_the_callers(scorer, capfd):
    with TestClient(create_app(scorer, Policy(api_key="private-key")).asgi) as client:
        responses = call_privately(client)
    log = capfd.readouterr().err
    assert "private" not in log.lower()
    lines = [json.loads(line) for line in log.splitlines()]
    assert [(line["id"], line["status"]) for line in lines] == [
        (response.headers["x-typesafe-request-id"], response.status_code) for response in responses
    ]
    assert (lines[0]["model"], lines[0]["questions"], lines[2]["error"]) == ("tiny", 1, "bad_type")


def test_a_log_that_nobody_reads_counts_its_losses():
    lost = []
    log = AccessLog(lambda: lost.append(1))
    for _ in range(7):
        log.write(Entry("x" * (BUFFERED_BYTES // 4), "/"))
    assert len(lost) == 3
