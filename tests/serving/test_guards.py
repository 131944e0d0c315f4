"""Other sites' pages, local paths, compressed bodies, mistaken requests, and stopping."""

import argparse
import gzip
import json
import re
import signal
import socket
import unicodedata
from urllib.parse import urlsplit

import httpx2
import pytest
from starlette.testclient import TestClient
from typesafe_sdk import RetryPolicy

from schema_head import RequestError
from schema_head.protocol import normalised, overloaded
from schema_head.serving import runner
from schema_head.serving.app import create_app
from schema_head.serving.body import MOST_FRAMES
from schema_head.serving.metrics import Metrics
from schema_head.serving.policy import add_policy_flags, policy_from
from tests.serving.support import assert_error
from tests.support import QUESTIONS, assert_same, choice, request, server_process

ROUTE, HERE = "/v1/systemone", "http://127.0.0.1:30171"


@pytest.fixture
def ask(scorer):
    """One request to an app that is told, as a real one would be, which address it was reached at."""

    def ask(method, path, headers, *flags, address=HERE):
        add_policy_flags(parser := argparse.ArgumentParser())
        with TestClient(create_app(scorer, policy_from(parser.parse_args(flags))).asgi, address) as client:
            return client.request(method, path, headers=headers, json=request())

    return ask


@pytest.mark.parametrize(
    "origin", ["https://site.test", "http://site.test:30171", "null", "http://localhost.site.test"]
)
def test_another_sites_page_is_refused(ask, origin):
    response = ask("POST", ROUTE, {"origin": origin, "host": "site.test:30171"})
    assert (response.status_code, response.json()["error"]["code"]) == (403, "forbidden_origin")
    assert "--allow-origin" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("headers", "flags", "address"),
    [
        ({"host": "proxy.test"}, [], HERE),
        ({"origin": "http://localhost:5173"}, [], HERE),
        ({"origin": "http://[::1]:30171"}, [], HERE),
        ({"origin": "https://site.test", "authorization": "Bearer k"}, ["--api-key", "k"], HERE),
        ({"origin": "http://testserver"}, ["--no-api-key"], "http://testserver"),
    ],
)
def test_programs_local_pages_and_other_servers_work_as_before(ask, headers, flags, address):
    response = ask("POST", ROUTE, headers, *flags, address=address)
    assert (response.status_code, response.headers.get("access-control-allow-origin")) == (200, None)


def test_an_allowed_origin_gets_cors(ask):
    flags, page = ["--allow-origin", "https://Site.test:443/"], {"origin": "https://site.test"}
    response = ask("POST", ROUTE, page, *flags)
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, page["origin"])
    asking = page | {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    assert ask("OPTIONS", ROUTE, asking, *flags, "--api-key", "k").status_code == 200
    assert ask("POST", ROUTE, {"origin": "https://other.test"}, *flags).status_code == 403


@pytest.mark.parametrize("path", ["/model_info", "/get_server_info"])
def test_only_the_owner_sees_a_local_path(ask, path, tiny_folder):
    key, keyed = {"authorization": "Bearer k"}, ["--api-key", "k"]
    callers = [({}, []), (key, keyed), ({}, keyed), ({"host": "site.test"}, [])]
    shown = [ask("GET", path, headers, *flags).json()["model_path"] for headers, flags in callers]
    assert shown == [str(tiny_folder)] * 2 + ["tiny"] * 2


def test_the_root_takes_a_wrapped_request_and_needs_the_key(make_client, scorer):
    assert_same(make_client().post("/", json={"inputs": request()}).json(), scorer.score(request()))
    keyed = make_client(api_key="k")
    assert (keyed.post("/", json={"inputs": request()}).status_code, keyed.get("/").status_code) == (401, 200)


DECISION = {"input": "Late.", "questions": [PREDICATE := {"type": "predicate", "instructions": "Is it late?"}]}


@pytest.mark.parametrize(
    ("route", "body", "field", "advice"),
    [
        (ROUTE, request() | {"read_all": False}, "read_all", "in the request's options"),
        ("/", {"inputs": request(), "options": {"evidence": True}}, "options.evidence", "belongs in the request:"),
        ("/v1/decisions", DECISION | {"permutations": 2}, "permutations", "/v1/systemone takes it"),
        ("/v1/decisions", DECISION | {"options": {"read_all": False}}, "options.read_all", "/v1/systemone takes it"),
        ("/v1/decisions", DECISION | {"questions": [PREDICATE | {"evidence": True}]}, "questions.0.evidence", "has no"),
    ],
)
def test_every_route_refuses_an_option_that_it_would_not_read(client, route, body, field, advice):
    assert advice in assert_error(client.post(route, json=body), 422, "invalid_request", field)["error"]["message"]


def test_what_other_clients_send_unasked_is_still_ignored(client):
    assert client.post("/", json={"inputs": request(), "options": {"wait_for_model": True}}).status_code == 200
    assert client.post("/v1/decisions", json=DECISION | {"temperature": 0, "user": "a"}).status_code == 200


def test_a_replica_with_no_key_answers_beyond_loopback_only_if_told_to(ask):
    outside = "http://replica.test:30171"  # In process: nothing is sent there.
    assert "--no-api-key" in ask("POST", ROUTE, {}, address=outside).json()["error"]["message"]
    assert ask("GET", "/health", {}, address=outside).status_code == 200
    assert ask("POST", ROUTE, {}, "--no-api-key", address=outside).status_code == 200


def test_a_gzipped_body(make_client, scorer):
    client, data = make_client(max_body_bytes=5000), json.dumps(request()).encode()

    def post(content):
        return client.post(ROUTE, content=content, headers={"content-encoding": "gzip"})

    assert_same(post(gzip.compress(data[:9]) + gzip.compress(data[9:])).json(), scorer.score(request()))
    bad = [gzip.compress(b" " * 5001), gzip.compress(data)[:-4], data, gzip.compress(b"") * (MOST_FRAMES + 1)]
    assert [post(content).status_code for content in bad] == [413, 422, 422, 422]


@pytest.mark.parametrize(
    ("state", "question", "warning"),
    [
        ("Hi.", QUESTIONS["urgent"] | {"instruction": "Late?"}, "'instruction' is unknown.*nearest is 'instructions'"),
        ("Hi.", QUESTIONS["urgent"] | {"question": "Late?"}, "nearest is 'instructions'"),
        ("Hi.", QUESTIONS["urgent"] | {"Options": ["a"]}, "nearest is 'criteria'"),
        ("Hi.", {"type": "noul", "instructions": " "}, "has no text"),
        ("Hi.", {"type": "score", "criteria": [None, None]}, "has no text"),
        ("Hi.", {"type": "choice", "criteria": {"late box": None, "late  box ": None}}, "differ only in spacing"),
        (" \n", QUESTIONS["urgent"], "state: it is empty"),
        ({}, QUESTIONS["urgent"], "state: it is empty"),
    ],
)
def test_a_likely_mistake_is_answered_with_a_warning(scorer, state, question, warning):
    (found,) = scorer.score(request(state, {"q": question}))["metadata"]["x_warnings"]
    assert re.search(warning, found)


def test_what_is_no_mistake_gets_no_warning(scorer, published):
    asked = {"a": choice(3), "b": {"type": "noul", "criteria": {"true": "Late"}, "label": True}}
    assert scorer.score(request("Hi.", asked))["metadata"]["x_warnings"] == []
    assert published.score(request("Hi.", {"is_late": {"type": "noul"}}))["metadata"]["x_warnings"] == []


@pytest.mark.parametrize(
    "question",
    [
        {"type": "noul", "instructions": "the " * 8200},
        {"type": "choice", "criteria": {"a": "the " * 8200, "b": None}},
        {"type": "score", "criteria": ["the " * 2800] * 3},
    ],
)
def test_a_question_past_its_limit_is_refused(scorer, question):
    with pytest.raises(RequestError, match=r"The question 'q' has 8\d\d\d tokens") as refusal:
        scorer.plan(request("Hi.", {"q": question}))
    assert refusal.value.field == "questions.q"


def test_options_that_are_read_apart_may_be_longer_together(scorer):
    many = {"type": "choice", "criteria": {f"{n}": "the " * 100 for n in range(100)}}
    assert scorer.plan(request("Hi.", {"q": many})).tokens > 10000


def test_a_long_block_pauses_within_each_layer(scorer):
    def pauses(words):
        calls = []
        scorer.run(
            [scorer.plan(request("Hi.", {"q": {"type": "noul", "instructions": "the " * words}}))],
            pause=lambda: calls.append(1),
        )
        return len(calls)

    assert pauses(3000) > 4 * pauses(10)


def test_a_causal_pass_can_be_paused_for_another(published):
    outer, inner = (published.plan(request(state, permutations=2)) for state in ("One.", "Another."))
    nested = []
    logits = published.run([outer], pause=lambda: nested.append(published.run([inner])))
    assert len(nested) > 3
    assert_same(published.respond(outer, logits), published.score(request("One.", permutations=2)))
    assert_same(published.respond(inner, nested[-1]), published.score(request("Another.", permutations=2)))


@pytest.mark.parametrize("mark", ["\u0301\u0316", "\u0f73"])
def test_a_run_of_marks_is_never_normalised_whole(mark, monkeypatch):
    ordinary, sizes, normalize = "Cafe\u0301 \u1112\u1161\u11ab " * 99, [], unicodedata.normalize
    assert normalised("NFC", ordinary) == normalize("NFC", ordinary)
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: sizes.append(len(text)) or normalize(form, text))
    assert sorted(normalize("NFD", normalised("NFC", text := "a" + mark * 999))) == sorted(normalize("NFD", text))
    assert max(sizes) <= 64


def test_a_flood_of_spaces_reads_as_one(scorer):
    assert_same(scorer.score(request("Late." + " \t\u200d" * 9999 + "Box.")), scorer.score(request("Late. Box.")))


def test_retry_after_fits_twice_in_the_sdks_budget():
    assert RetryPolicy().max_retries * overloaded("Busy.", 600).retry_after < RetryPolicy().timeout


def test_a_failure_to_free_memory_does_not_end_the_worker(scorer, monkeypatch):
    monkeypatch.setattr("schema_head.model.runtime.free_memory", lambda: 1 / 0)
    assert runner.ModelRunner(scorer, Metrics(scorer.models)).recover() is False


@pytest.mark.full
def test_a_stalled_upload_does_not_hold_up_the_stop(tiny_folder):
    with server_process("--model", tiny_folder, "--request-timeout", 3600) as (process, announced):
        url = urlsplit(announced["serving"])
        foreign = httpx2.post(url.geturl() + ROUTE, headers={"origin": "https://site.test"}, trust_env=False)
        assert foreign.status_code == 403
        with socket.create_connection((url.hostname, url.port)) as stalled:
            stalled.sendall(
                b"POST /v1/systemone HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n"
            )
            assert b" 100 " in stalled.recv(99)
            process.send_signal(signal.SIGTERM)
            assert (process.wait(120), b" 503 " in stalled.recv(999)) == (0, True)
