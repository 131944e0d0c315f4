import json
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from starlette.testclient import TestClient

import eval_head
from schema_head import load_scorer
from schema_head.serving.app import create_app
from schema_head.serving.policy import Policy
from tests.support import CHECKPOINT, ROOT, answered, chromium, running_server, write_model, write_t5

# A shell makes its background jobs ignore Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _exact_floats():
    """A command that ran in this process flushes denormal numbers to zero, which Hypothesis refuses."""
    torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def t5_snapshot(tmp_path_factory):
    return write_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, t5_snapshot):
    return write_model(tmp_path_factory.mktemp("models") / "tiny", t5_snapshot)


@pytest.fixture(scope="session")
def scorer(tiny_folder):
    """A random model in the bundled models' layout."""
    return load_scorer(model=tiny_folder, device="cpu")[0]


@pytest.fixture(scope="session")
def published():
    """The random checkpoint in the published format."""
    return load_scorer(model=CHECKPOINT, device="cpu")[0]


@pytest.fixture(scope="session")
def server():
    """The real default model, behind the command."""
    with running_server() as announced:
        yield announced


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    """A folder with the JavaScript SDK installed."""
    folder = tmp_path_factory.mktemp("node")
    shutil.copy(ROOT / "examples" / "package.json", folder)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path, flags = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def make_client(scorer):
    clients = []

    def make(scorer=scorer, **policy):
        clients.append(TestClient(create_app(scorer, Policy(**policy)).asgi).__enter__())
        return clients[-1]

    yield make
    for client in clients:
        client.__exit__(None, None, None)


@pytest.fixture
def client(make_client):
    return make_client()


@pytest.fixture
def theirs():
    """Another maker's server, on loopback. `theirs.script` answers every request but the first trial."""

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with suppress(ConnectionError, json.JSONDecodeError):  # The client hangs up on calls that it drops.
                super().handle()

        def do_GET(self):
            listening.fetched.append((self.path, self.headers["authorization"]))
            self.reply(*listening.pages(self.path))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            listening.seen.append((self.path, self.headers["authorization"], body))
            self.reply(*(answered if "probe" in body.get("questions", ()) else listening.script)(body))

        def reply(self, status, headers, content):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.seen, listening.url = [], f"http://127.0.0.1:{listening.server_port}"
        listening.fetched, listening.pages = [], lambda _: (404, {}, {})
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        yield listening
        listening.shutdown()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def evaluate(out, tiny_folder, monkeypatch):
    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda **_: None)

    def call(*arguments, models=(tiny_folder,), output=out):
        flags = [flag for model in models for flag in ("--model", model)]
        return eval_head.main([*map(str, (*arguments, *flags)), "--output", str(output), "--device", "cpu"])

    return call
