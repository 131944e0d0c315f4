import threading

import pytest

from schema_head.protocol.errors import RequestError
from schema_head.serving.batcher import Batcher
from schema_head.serving.policy import Policy

NEVER = float("inf")


class Sums:
    """Work is a number: its cost in a budget of 10, and in hundredths of a second."""

    def __init__(self, run=lambda batch, pause: None, recovers=True):
        self._run, self.recovers, self.tried = run, recovers, []

    def seconds(self, work):
        return work / 100

    def fits(self, batch):
        return len(batch) == 1 or sum(batch) <= 10

    def run(self, batch, pause):
        self.tried.append(list(batch))
        self._run(batch, pause)
        return list(batch)

    def recover(self):
        return self.recovers


def batcher_of(runner, wait_ms=0):
    return Batcher(runner, Policy(batch_wait_ms=wait_ms))


def outcomes(runner, works):
    batcher = batcher_of(runner)
    futures = [batcher.submit(work, NEVER) for work in works]
    with batcher.running():
        return [future.exception(30) or future.result() for future in futures]


def test_batches_fill_the_budget_oldest_first():
    assert outcomes(Sums(), [4, 8, 5, 30, 2]) == [[4, 5], [8, 2], [4, 5], [30], [8, 2]]


def test_the_wait_gathers_work_until_some_is_left_over():
    batcher = batcher_of(Sums(), wait_ms=3_600_000)
    with batcher.running(), batcher.place(), batcher.place(), batcher.place():
        futures = [batcher.submit(work, NEVER) for work in (4, 5, 6)]
        assert futures[0].result(30) == [4, 5]
        assert not futures[2].done()


def test_a_request_waits_only_while_another_is_held():
    batcher = batcher_of(Sums(), wait_ms=3_600_000)
    with batcher.running(), batcher.place():
        assert batcher.submit(1, NEVER).result(30) == [1]
        with batcher.place():
            future = batcher.submit(2, NEVER)
            with pytest.raises(TimeoutError):
                future.result(0.05)
        assert future.result(30) == [2]


def test_cancelled_work_is_never_run():
    batcher = batcher_of(runner := Sums())
    dropped, kept = batcher.submit(1, NEVER), batcher.submit(2, NEVER)
    dropped.cancel()
    with batcher.running():
        assert kept.result(30) == [2]
    assert runner.tried == [[2]]


def test_running_work_is_abandoned_once_nobody_waits():
    steps = []

    def run(batch, pause):
        for step in range(3):
            pause()
            steps.append((batch[0], step))
            first.cancel()

    batcher = batcher_of(Sums(run))
    first, second = batcher.submit(20, NEVER), batcher.submit(30, NEVER)
    with batcher.running():
        second.result(30)
    assert steps == [(20, 0), (30, 0), (30, 1), (30, 2)]


def test_a_failing_request_fails_alone():
    def run(batch, _):
        if 3 in batch:
            raise ValueError

    *before, failed, after = outcomes(Sums(run), [1, 2, 3, 4])
    assert (before, failed.status, after) == ([[1, 2], [1, 2]], 500, [4])


def test_a_batch_that_runs_out_of_memory_is_split():
    def run(batch, _):
        if sum(batch) > 4:
            raise MemoryError

    assert outcomes(Sums(run), [1, 2, 3, 4]) == [[1, 2], [1, 2], [3], [4]]


def test_a_short_request_interrupts_a_long_one():
    finished = []

    def run(batch, pause):
        if batch == [500]:
            batcher.submit(300, NEVER)
            batcher.submit(1, NEVER)
            pause()
        finished.append(batch)

    batcher = batcher_of(Sums(run))
    with batcher.running():
        batcher.submit(500, NEVER).result(30)
    assert finished[:2] == [[1], [500]]


def test_a_stream_of_short_requests_does_not_stop_a_long_one():
    def run(batch, pause):
        batcher.submit(1, NEVER)  # There is always another.
        if batch == [500]:
            for _ in range(5):
                pause()

    batcher = batcher_of(runner := Sums(run))
    with batcher.running():
        assert batcher.submit(500, NEVER).result(30) == [500]
        assert [1] in runner.tried


def test_a_dead_worker_fails_what_waits_and_is_reported():
    def run(*_):
        raise SystemExit

    batcher = batcher_of(Sums(run))
    futures = [batcher.submit(work, NEVER) for work in (20, 30)]
    assert batcher.fault is None
    with batcher.running():
        assert [future.exception(30).status for future in futures] == [500, 500]
        assert "stopped" in batcher.fault
        with pytest.raises(RequestError, match="stopped"):
            batcher.submit(1, NEVER)


def test_a_model_that_fails_its_trial_is_reported_until_it_answers():
    working = threading.Event()

    def run(*_):
        if not working.is_set():
            raise RuntimeError

    batcher = batcher_of(Sums(run, recovers=False))
    with batcher.running():
        assert batcher.submit(1, NEVER).exception(30)
        assert "trial" in batcher.fault
        working.set()
        batcher.submit(1, NEVER).result(30)
        assert batcher.fault is None
