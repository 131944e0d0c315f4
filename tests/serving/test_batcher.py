import asyncio
import json
import threading

import pytest

from scoring.scorer import HeadScorer
from serving.app import Policy, create_app
from serving.batcher import Batcher
from tests.support import request


def within(budget):
    return lambda batch: len(batch) == 1 or sum(batch) <= budget


def test_batches_fill_the_budget_oldest_first():
    batcher = Batcher(list, within(10), capacity=9, wait_seconds=0)
    futures = [batcher.submit(work) for work in (4, 8, 5, 30, 2)]
    with batcher.running():
        results = [future.result(30) for future in futures]
    assert results == [([4, 5], 2), ([8, 2], 2), ([4, 5], 2), ([30], 1), ([8, 2], 2)]


def test_the_wait_gathers_work_until_some_is_left_over():
    batcher = Batcher(list, within(10), capacity=9, wait_seconds=3600)
    with batcher.running(), batcher.place(), batcher.place(), batcher.place():
        futures = [batcher.submit(work) for work in (4, 5, 6)]
        assert futures[0].result(30) == ([4, 5], 2)
        assert not futures[2].done()


def test_a_request_waits_only_while_another_is_held():
    batcher = Batcher(list, within(10), capacity=9, wait_seconds=3600)
    with batcher.running(), batcher.place():
        assert batcher.submit(1).result(30) == ([1], 1)
        with batcher.place():
            future = batcher.submit(2)
            with pytest.raises(TimeoutError):
                future.result(0.05)
        assert future.result(30) == ([2], 1)


def test_cancelled_work_is_never_run():
    batcher = Batcher(list, within(10), capacity=9, wait_seconds=0)
    dropped, kept = batcher.submit(1), batcher.submit(2)
    dropped.cancel()
    with batcher.running():
        assert kept.result(30) == ([2], 1)


def test_a_closed_connection_drops_its_queued_work(scorer, monkeypatch):
    submitted, futures = threading.Event(), []
    submit = Batcher.submit

    def recording(batcher, work):
        futures.append(submit(batcher, work))
        submitted.set()
        return futures[-1]

    monkeypatch.setattr(Batcher, "submit", recording)
    app = create_app(
        HeadScorer(scorer.models, scorer.settings), Policy(None, 0, 4, 60)
    )  # No worker: work stays queued.
    messages = [{"type": "http.request", "body": json.dumps(request()).encode()}]

    async def receive():
        if messages:
            return messages.pop()
        await asyncio.to_thread(submitted.wait, 30)
        return {"type": "http.disconnect"}

    async def call():
        await app(
            {"type": "http", "method": "POST", "path": "/v1/systemone", "headers": []},
            receive,
            lambda _: asyncio.sleep(0),
        )
        await asyncio.sleep(0.01)
        return [future.cancelled() for future in futures]

    assert asyncio.run(call()) == [True]
