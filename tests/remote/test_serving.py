"""A server in front of an engine that is slow, busy or gone."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from schema_head import load_scorer
from schema_head.model.settings import KEY_VARIABLE
from schema_head.serving import relay
from tests.remote.stand_ins import Engine, Ollama, Refused
from tests.serving.support import ROUTE, assert_error
from tests.support import NOUL, ROOT, request, wait_until

BODY = request("Hi.", NOUL)
WITHOUT_TORCH = f"""
import sys
from starlette.testclient import TestClient
import schema_head
from schema_head.serving import app, command

_, served = app.start(command._parser().parse_args(["--model", sys.argv[1]]))
with TestClient(served.asgi, headers={{"authorization": "Bearer own"}}) as client:
    client.post({ROUTE!r}, json={BODY}).raise_for_status()
assert schema_head.load(sys.argv[1], api_key="").predict(["a"], {NOUL})[0].answers
assert not {{"torch", "transformers"}} & set(sys.modules)
"""


@pytest.fixture
def stalled(start, monkeypatch):
    """An engine, and the function that makes it hold every request until `release` is set."""
    monkeypatch.setattr(relay, "CHECK_SECONDS", 0)
    engine = start(Engine, release=threading.Event())

    def stall():
        engine.seen, engine.before = [], lambda _: engine.release.wait(30)

    yield engine, stall
    engine.release.set()


def health(client, status):
    wait_until(lambda: client.get("/health").status_code == status)


def test_it_needs_no_torch_and_keeps_its_own_key(start, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "own")
    engine = start(Engine, decides=False)
    respond = engine.respond
    engine.respond = lambda path, *rest: {"x_software": "schema-head"} if "info" in path else respond(path, *rest)
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, engine.url], cwd=ROOT, check=True)
    assert engine.keys == {None}


def test_a_stalled_engine_gets_several_requests_and_holds_up_no_other_model(stalled, make_client, tiny_folder):
    engine, stall = stalled
    client = make_client(load_scorer(model=[engine.url, tiny_folder], device="cpu", max_concurrency=3)[0], max_queue=8)
    stall()
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(client.post, ROUTE, json=BODY) for _ in range(4)]
        wait_until(lambda: 'queue_requests{model="kev"} 4.0' in client.get("/metrics").text and len(engine.seen) == 3)
        assert_error(client.post(ROUTE, json=BODY), 429, "engine_overloaded")
        assert client.post(ROUTE, json=BODY | {"model": "tiny"}).status_code == client.get("/health").status_code == 200
        assert len(engine.seen) == 3
        engine.release.set()
    assert [one.result().status_code for one in waiting] == [200] * 4


def test_work_that_a_slow_engine_cannot_finish_is_refused(stalled, make_client, monkeypatch):
    engine, stall = stalled
    client = make_client(load_scorer(model=engine.url)[0])
    monkeypatch.setattr(relay, "time", clock := SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr("schema_head.serving.service.time", clock)
    now = 0
    stall()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, ROUTE, json=BODY)
        wait_until(lambda: engine.seen)
        now = 50
        assert (
            "about 50 seconds"
            in assert_error(client.post(ROUTE, json=BODY), 429, "engine_overloaded")["error"]["message"]
        )
        engine.release.set()
    assert first.result().status_code == 200


def test_a_late_engine_gives_504_frees_its_place_and_is_unhealthy(stalled, make_client):
    engine, stall = stalled
    client = make_client(load_scorer(model=engine.url, max_concurrency=1)[0], request_timeout=0.5)
    stall()
    assert_error(client.post(ROUTE, json=BODY), 504, "engine_timeout")
    health(client, 503)
    engine.before = lambda _: None
    health(client, 200)


def test_health_follows_the_engine_without_any_request(stalled, make_client):
    engine, _ = stalled
    client = make_client(load_scorer(model=engine.url)[0])
    health(client, 200)
    assert len(engine.seen) == 1
    engine.gone = True
    health(client, 503)
    failed = client.post(ROUTE, json=BODY)
    assert_error(failed, 502, "engine_failed")
    pages = map(client.get, ("/health", "/model_info", "/server_info", "/v1/models", "/metrics"))
    assert not any("127.0.0.1" in page.text for page in (failed, *pages))
    engine.gone = False
    health(client, 200)


@pytest.mark.parametrize(
    ("refusal", "status", "code", "healthy"),
    [
        ((429, "slow down"), 429, "engine_overloaded", 200),
        ((503, "server busy"), 429, "engine_overloaded", 200),
        ((400, "not that"), 422, "engine_refused", 200),
        ((500, "/models/secret.gguf is broken"), 502, "engine_failed", 503),
        ((401, "secret"), 502, "engine_failed", 503),
        ((404, "model 'secret' not found"), 502, "engine_failed", 503),
    ],
)
def test_an_engines_error_becomes_ours_after_one_try(start, make_client, refusal, status, code, healthy):
    def refuse(_):
        raise Refused(*refusal)

    client = make_client(load_scorer(model=(engine := start(Ollama)).url)[0])
    engine.seen, engine.before = [], refuse
    assert "secret" not in str(assert_error(client.post(ROUTE, json=BODY), status, code))
    assert len(engine.seen) == 1
    health(client, healthy)
