"""Against a scripted server on loopback."""

import json
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import time
from unittest import mock

import pytest

import eval_head
from schema_head.evaluation.engines import RemoteEngine
from schema_head.evaluation.predictions import read_predictions
from schema_head.protocol.errors import SetupError
from schema_head.scoring import remote

NOUL = {"q": {"type": "noul"}}


def answered(body, p=0.75, model="theirs"):
    return 200, {}, {"model": model, "answers": {key: {"type": "noul", "noul": p} for key in body["questions"]}}


@pytest.fixture
def server():
    """`server.script` answers every request but the first trial."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            listening.seen.append((self.path, self.headers["authorization"], body))
            status, headers, content = (answered if "probe" in body["questions"] else listening.script)(body)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.seen, listening.url = [], f"http://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        yield listening
        listening.shutdown()


def ask(server, states, concurrency=1, waits=None):
    engine = RemoteEngine(remote.RemoteScorer(server.url, "m", None, concurrency, 4, 30), {})
    stopped = threading.Event()
    stopped.wait = (waits if waits is not None else []).append
    with mock.patch.object(remote, "threading", mock.Mock(Event=lambda: stopped)):
        return [outcome for _, outcome in engine.outcomes([{"state": state, "questions": NOUL} for state in states])]


def test_retries_wait_as_long_as_the_server_says(server):
    refusals = [
        (429, {"Retry-After": "7"}),
        (529, {"retry-after-ms": "250", "Retry-After": "9"}),
        (503, {"Retry-After": formatdate(time() + 1000, usegmt=True)}),
        (500, {"Retry-After": "soon"}),
    ]
    server.script = lambda body: (*refusals.pop(0), {}) if refusals else answered(body)
    waits = []
    assert ask(server, ["a"], waits=waits)[0].response["model"] == "theirs"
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
def test_a_fault_of_the_server_stops_the_run(server, script, cause, requests):
    server.script = script
    with pytest.raises(SetupError, match=cause):
        ask(server, ["a"])
    assert len(server.seen) == 1 + requests


def test_concurrency_is_reached_and_bounded(server):
    together, inside, peaks = threading.Barrier(3, timeout=30), [], []

    def script(body):
        inside.append(1)
        together.wait()
        peaks.append(len(inside))
        together.wait()
        inside.pop()
        return answered(body, body["state"][0] / 100)

    server.script = script
    replies = ask(server, [[n] for n in range(12)], concurrency=3)
    assert [reply.response["answers"]["q"]["noul"] for reply in replies] == [n / 100 for n in range(12)]
    assert max(peaks) == 3


def test_the_command_sends_no_label_and_reports_each_rows_fault(server, tmp_path):
    scripts = {
        "fine": answered,
        "long": lambda _: (422, {}, {"detail": "Too long."}),
        "odd": lambda body: answered(body, 1.5),
    }
    server.script = lambda body: scripts[body["state"]](body)
    data = tmp_path / "d.jsonl"
    data.write_text(
        "".join(json.dumps({"state": s, "questions": {"q": {"type": "noul", "label": True}}}) + "\n" for s in scripts)
    )
    assert (
        eval_head.main(
            [str(data), "--output", str(tmp_path / "o"), "--url", f"{server.url}/v1/systemone", "--api-key", "k"]
        )
        == 1
    )
    fine, long, odd = read_predictions(tmp_path / "o" / "predictions.jsonl")
    assert (fine["rows"][0]["p"], long["error"]["code"], odd["error"]["code"]) == (
        [0.25, 0.75],
        "http_422",
        "bad_response",
    )
    for path, key, body in server.seen[1:]:
        assert (path, key, body["model"], body["questions"]) == ("/v1/systemone", "Bearer k", "jev-latest", NOUL)
