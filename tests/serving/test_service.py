"""Overload and faults, through the app."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from schema_head import load_scorer
from schema_head.serving.app import create_app
from schema_head.serving.batcher import Batcher
from schema_head.serving.body import SHORT_BYTES
from schema_head.serving.policy import Policy
from schema_head.serving.runner import ModelRunner
from schema_head.serving.service import PARSING_THREADS
from tests.serving.support import ROUTE, altered, assert_error
from tests.support import assert_same, request, wait_until, write_model


@pytest.fixture
def held(scorer):
    """A scorer whose batches wait for `release`."""
    entered, release = threading.Event(), threading.Event()

    def run(batch):
        entered.set()
        release.wait(30)
        return scorer.run(batch)

    yield altered(scorer, run), entered, release
    release.set()


def wait_for_queue(client, count):
    wait_until(lambda: f'schema_head_queue_requests{{model="tiny"}} {count}.0' in client.get("/metrics").text)


@pytest.mark.parametrize(("policy", "seconds", "retry_after"), [({"max_queue": 1}, 0.1, "1"), ({}, 50, "11")])
def test_overload_gives_429_while_health_answers(make_client, held, monkeypatch, policy, seconds, retry_after):
    scorer, entered, release = held
    monkeypatch.setattr(ModelRunner, "seconds", lambda *_: seconds)
    client = make_client(scorer, **policy)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, ROUTE, json=request())
        assert entered.wait(30)
        refused = client.post(ROUTE, json=request())
        assert client.get("/health").status_code == 200
        release.set()
    assert_error(refused, 429, "engine_overloaded")
    assert int(retry_after) <= int(refused.headers["retry-after"]) <= 50
    assert first.result().status_code == client.post(ROUTE, json=request()).status_code == 200


def test_a_short_body_is_answered_while_long_ones_hold_the_parsing_threads(make_client, scorer):
    waiting, release = [], threading.Event()

    def plan(body, *args):
        if len(body["state"]) > SHORT_BYTES:
            waiting.append(body)
            assert release.wait(30)
        return scorer.plan(body, *args)

    slow = altered(scorer)
    slow.plan = plan
    client, long = make_client(slow), request("The box is late." + " " * SHORT_BYTES)
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(client.post, ROUTE, json=long) for _ in range(PARSING_THREADS)]
        wait_until(lambda: len(waiting) == PARSING_THREADS)
        assert client.post(ROUTE, json=request()).status_code == 200
        release.set()
    assert [future.result().status_code for future in futures] == [200] * PARSING_THREADS


def test_a_late_answer_gives_504(make_client, held):
    scorer, _, release = held
    response = make_client(scorer, request_timeout=0.05).post(ROUTE, json=request())
    release.set()
    assert_error(response, 504, "engine_timeout")


@pytest.mark.parametrize("fault", ["raises", "overflows"])
def test_a_bad_request_spares_its_batch_mates(make_client, scorer, fault):
    release, sizes = threading.Event(), []

    def run(batch):
        release.wait(30)
        sizes.append(len(batch))
        logits = scorer.run(batch)
        if any(plan.request.state == "bad" for plan in batch):
            if fault == "raises":
                raise MemoryError("private detail")
            logits.by_request.update({key: [q * np.nan for q in own] for key, own in logits.by_request.items()})
        return logits

    client, states = make_client(altered(scorer, run), batch_wait_ms=0), ["first", "good", "bad", "fine"]
    with ThreadPoolExecutor() as pool:
        futures = []
        for state in states:
            futures.append(pool.submit(client.post, ROUTE, json=request(state)))
            wait_for_queue(client, len(futures))
        release.set()
    responses = dict(zip(states, (future.result() for future in futures), strict=True))
    assert max(sizes) >= 3
    failed = responses.pop("bad")
    assert (failed.status_code, "private" in failed.text) == (500, False)
    for state, response in responses.items():
        assert_same(response.json(), scorer.score(request(state)))
    assert client.get("/health").status_code == 200


@pytest.mark.parametrize(("error", "cause"), [(SystemExit, "stopped"), (RuntimeError, "trial")])
def test_health_fails_when_the_model_cannot_answer(make_client, scorer, error, cause):
    def run(_):
        raise error

    client = make_client(altered(scorer, run))
    assert_error(client.post(ROUTE, json=request()), 500, "scoring_failed")
    assert cause in assert_error(client.get("/health"), 503, "unhealthy")["error"]["message"]


def test_a_closed_connection_drops_its_queued_work(scorer, monkeypatch):
    submitted, futures = threading.Event(), []
    submit = Batcher.submit

    def recording(*args, **named):
        futures.append(submit(*args, **named))
        submitted.set()
        return futures[-1]

    monkeypatch.setattr(Batcher, "submit", recording)
    app = create_app(scorer, Policy()).asgi  # Never started, so work stays queued.
    messages = [{"type": "http.request", "body": json.dumps(request()).encode()}]

    async def receive():
        if messages:
            return messages.pop()
        await asyncio.to_thread(submitted.wait, 30)
        return {"type": "http.disconnect"}

    async def call():
        scope = {"type": "http", "method": "POST", "path": ROUTE, "headers": []}
        await app(scope, receive, lambda _: asyncio.sleep(0))
        await asyncio.sleep(0.01)
        return [future.cancelled() for future in futures]

    assert asyncio.run(call()) == [True]


def test_another_models_request_in_a_pause_changes_neither_answer(tiny_folder, t5_snapshot, tmp_path):
    scorer, _ = load_scorer(model=[tiny_folder, write_model(tmp_path / "other", t5_snapshot, seed=1)], device="cpu")
    long, short = request("The box is late. " * 40), request() | {"model": "other"}
    between = []
    plan = scorer.plan(long)
    logits = scorer.run([plan], pause=lambda: between.append(scorer.score(short)))
    assert len(between) > 3
    assert_same(scorer.respond(plan, logits), scorer.score(long))
    for response in between:
        assert_same(response, scorer.score(short))
