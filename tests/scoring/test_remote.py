"""Against a scripted server on loopback."""

import json
import threading
from email.utils import formatdate
from time import time
from unittest import mock

import pytest

import eval_head
from schema_head.evaluation.engines import RemoteEngine
from schema_head.evaluation.predictions import read_predictions
from schema_head.protocol.errors import SetupError
from schema_head.scoring import remote
from tests.support import NOUL, answered


def ask(theirs, states, concurrency=1, waits=None):
    engine = RemoteEngine(remote.RemoteScorer(theirs.url, "m", None, concurrency, 4, 30), {})
    stopped = threading.Event()
    stopped.wait = (waits if waits is not None else []).append
    with mock.patch.object(remote, "threading", mock.Mock(Event=lambda: stopped)):
        return [outcome for _, outcome in engine.outcomes([{"state": state, "questions": NOUL} for state in states])]


def test_retries_wait_as_long_as_the_server_says(theirs):
    refusals = [
        (429, {"Retry-After": "7"}),
        (529, {"retry-after-ms": "250", "Retry-After": "9"}),
        (503, {"Retry-After": formatdate(time() + 1000, usegmt=True)}),
        (500, {"Retry-After": "soon"}),
    ]
    theirs.script = lambda body: (*refusals.pop(0), {}) if refusals else answered(body)
    waits = []
    assert ask(theirs, ["a"], waits=waits)[0].response["model"] == "theirs"
    assert waits == [7, 0.25, pytest.approx(1000, abs=120), 4]


@pytest.mark.parametrize(
    ("script", "cause", "requests"),
    [
        (lambda _: (429, {}, {}), "in 5 tries", 5),
        (lambda _: (401, {}, {"error": {"code": "unauthorized", "message": "Wrong key."}}), "HTTP 401: Wrong key", 1),
        (lambda _: (200, {}, "<html>"), "not a System One server", 1),
        (lambda body: answered(body, model="swapped"), "changed during the run", 1),
    ],
)
def test_a_fault_of_the_server_stops_the_run(theirs, script, cause, requests):
    theirs.script = script
    with pytest.raises(SetupError, match=cause):
        ask(theirs, ["a"])
    assert len(theirs.seen) == 1 + requests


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
        "http_422",
        "bad_response",
    )
    for path, key, body in theirs.seen[1:]:
        assert (path, key, body["model"], body["questions"]) == ("/v1/systemone", "Bearer k", "jev-latest", NOUL)
