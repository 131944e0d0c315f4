"""Against a scripted server on loopback."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from email.utils import formatdate
from time import time
from unittest import mock

import pytest

import eval_head
import schema_head
from schema_head.evaluation.predictions import read_predictions
from schema_head.evaluation.url_engine import RemoteEngine
from schema_head.model.remote import client as calls
from schema_head.model.remote.address import parse_address
from schema_head.model.settings import KEY_VARIABLE, Calling
from schema_head.protocol.errors import SetupError
from schema_head.scoring.remote import RemoteScorer
from tests.support import NOUL, answered, request, wait_until


def remote(theirs, **calling):
    return RemoteScorer(calls.Client(parse_address(theirs.url), Calling(lends_key=True, **calling)), "m")


def once(server, state="a"):
    ((_, outcome),) = server.outcomes([request(state, NOUL)])
    return outcome


def ask(theirs, states, concurrency=1, waits=None):
    async def sleep(seconds):
        (waits if waits is not None else []).append(seconds)

    engine = RemoteEngine(remote(theirs, concurrency=concurrency, retries=4))
    with engine.opened({}), mock.patch.object(calls, "asyncio", mock.Mock(wraps=asyncio, sleep=sleep)):
        return [outcome for _, outcome in engine.outcomes([{"state": state, "questions": NOUL} for state in states])]


def test_retries_wait_as_long_as_the_server_says(theirs, caplog):
    refusals = [
        (429, {"Retry-After": "7"}),
        (529, {"retry-after-ms": "250", "Retry-After": "9"}),
        (503, {"Retry-After": formatdate(time() + 100, usegmt=True)}),
        (500, {"Retry-After": "soon"}),
    ]
    theirs.script = lambda body: (*refusals.pop(0), {}) if refusals else answered(body)
    waits = []
    assert ask(theirs, ["a"], waits=waits)[0].response["model"] == "theirs"
    assert waits == [7, 0.25, pytest.approx(100, abs=60), 4]
    assert "Waiting 7 seconds" in caplog.text


@pytest.mark.parametrize(
    ("script", "cause", "requests"),
    [
        (lambda _: (429, {}, {}), "in 5 tries", 5),
        (lambda _: (429, {"Retry-After": "3000"}, {}), "asks to wait 3000 seconds", 1),
        (lambda _: (307, {"Location": "/elsewhere"}, {}), "no redirect is followed", 1),
        (lambda _: (401, {}, {"error": {"code": "unauthorized", "message": "Wrong key."}}), "HTTP 401: Wrong key", 1),
        (lambda _: (200, {}, "<html>"), "not a model's server", 1),
        (lambda _: (501, {}, {}), "answered HTTP 501", 1),
        (lambda body: answered(body, model="swapped"), "changed during the run", 1),
    ],
)
def test_a_fault_of_the_server_stops_the_run(theirs, script, cause, requests):
    theirs.script = script
    with pytest.raises(SetupError, match=cause):
        ask(theirs, ["a"])
    assert len(theirs.seen) == 1 + requests


@pytest.mark.parametrize(
    ("info", "given", "sent"),
    [
        ((200, {}, {"x_software": "schema-head"}), None, "Bearer ours"),
        ((200, {}, {"x_software": "schema-head"}), "", None),
        ((200, {}, {"model_type": "schema-head"}), None, None),  # As the reference server says.
        ((200, {}, {"model_type": "schema-head"}), "theirs", "Bearer theirs"),
        ((200, {}, ["x_software"]), None, None),
        ((404, {}, {"x_software": "schema-head"}), None, None),
        ((503, {}, {}), None, None),
        ((302, {"Location": "/ours"}, {}), None, None),
    ],
)
def test_our_key_goes_only_to_our_server(theirs, monkeypatch, info, given, sent):
    monkeypatch.setenv(KEY_VARIABLE, "ours")
    theirs.script = answered
    theirs.pages = lambda path: info if path == "/model_info" else (200, {}, {"x_software": "schema-head"})
    assert schema_head.load(theirs.url, api_key=given).predict(["a"], NOUL)[0].error is None
    assert {key for path, key, *_ in theirs.seen + theirs.fetched if path != "/model_info"} == {sent}
    assert not any(key for path, key in theirs.fetched if path == "/model_info")


def test_our_own_server_is_known(client):
    assert calls.is_ours(client.get("/model_info")) is True


def test_a_server_that_was_starting_gets_the_key_later_and_another_says_why_not(theirs, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "ours")
    monkeypatch.setattr(calls, "FIRST_WAIT_SECONDS", 0)
    pages = [(503, {}, {}), (200, {}, {"x_software": "schema-head"}), (404, {}, {})]
    theirs.pages = lambda _: pages.pop(0)
    theirs.script = lambda body: answered(body) if theirs.seen[-1][1] else (401, {}, {})
    assert once(remote(theirs)).response["model"] == "theirs"
    with pytest.raises(SetupError, match=f"{KEY_VARIABLE} was not sent"):
        once(remote(theirs))
    assert [key for _, key, _ in theirs.seen] == [None, "Bearer ours", None]


def test_a_server_that_is_busy_with_our_other_requests_is_not_given_up(theirs, monkeypatch):
    monkeypatch.setattr(calls, "FIRST_WAIT_SECONDS", 0)
    server, others = remote(theirs, retries=1), ["other"] * 4

    def script(body):
        if body["state"] == "patient" and others:
            once(server, others.pop())
            return 429, {}, {}
        return answered(body)

    theirs.script = script
    assert once(server, "patient").response["model"] == "theirs"


def test_ctrl_c_does_not_wait_for_a_slow_server(theirs):
    release = threading.Event()
    theirs.script = lambda body: release.wait() and answered(body)
    program = f"import schema_head; schema_head.load({theirs.url!r}).predict(['a'] * 9, {NOUL})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: len(theirs.seen) == 5)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            release.set()


def test_concurrency_is_reached_and_bounded(theirs):
    together, inside, peaks = threading.Barrier(3, timeout=30), [], []

    def script(body):
        inside.append(1)
        together.wait()
        peaks.append(len(inside))
        together.wait()
        inside.pop()
        return answered(body, body["state"][0] / 100)

    theirs.script = script
    replies = ask(theirs, [[n] for n in range(12)], concurrency=3)
    assert [reply.response["answers"]["q"]["noul"] for reply in replies] == [n / 100 for n in range(12)]
    assert max(peaks) == 3


def test_the_command_sends_no_label_and_reports_each_rows_fault(theirs, tmp_path):
    scripts = {
        "fine": answered,
        "long": lambda _: (422, {}, {"detail": "Too long."}),
        "odd": lambda body: answered(body, 1.5),
    }
    theirs.script = lambda body: scripts[body["state"]](body)
    data = tmp_path / "d.jsonl"
    data.write_text(
        "".join(json.dumps({"state": s, "questions": {"q": {"type": "noul", "label": True}}}) + "\n" for s in scripts)
    )
    assert (
        eval_head.main(
            [str(data), "--output", str(tmp_path / "o"), "--url", f"{theirs.url}/v1/systemone", "--api-key", "k"]
        )
        == 1
    )
    fine, long, odd = read_predictions(tmp_path / "o" / "predictions.jsonl")
    assert (fine["rows"][0]["p"], long["error"]["code"], odd["error"]["code"]) == (
        [0.25, 0.75],
        "too_long",
        "bad_response",
    )
    for path, key, body in theirs.seen[1:]:
        assert (path, key, body["model"], body["questions"]) == ("/v1/systemone", "Bearer k", "jev-latest", NOUL)
