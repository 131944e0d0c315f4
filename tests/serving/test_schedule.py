"""On a simulated clock. A job's work is its seconds."""

import random

import pytest

from schema_head.protocol.errors import LONGEST_RETRY_AFTER, RequestError
from schema_head.serving.schedule import Job, Schedule

TIMEOUT = 120


def new_schedule(budget=2):
    return Schedule(float, lambda batch: len(batch) == 1 or sum(batch) <= budget, TIMEOUT)


def offer(schedule, seconds, now=0):
    """The job, or the refusal."""
    try:
        schedule.admit(job := Job(seconds, now, now + TIMEOUT), now)
    except RequestError as error:
        return error
    return job


def simulate(arrivals, slowness=1.0):
    """The accepted jobs, with the time at which each was answered."""
    schedule, now, answered, waiting = new_schedule(), 0.0, {}, sorted(arrivals, reverse=True)
    while waiting or schedule.unfinished():
        batch = schedule.next_batch(now)
        started, now = now, now + slowness * sum(job.work for job in batch) if batch else waiting[-1][0]
        while waiting and waiting[-1][0] <= now:
            arrived, seconds = waiting.pop()
            for job in batch:
                job.spent = (arrived - started) / len(batch)
            offer(schedule, seconds, arrived)
        for job in batch:
            job.future.set_result(None)
            answered[job] = now
    return answered


def flood(seed, sizes):
    """Five times as much work as time, for ten minutes."""
    rng = random.Random(seed)
    count = round(5 * 600 / (sum(sizes) / len(sizes)))
    return [(rng.uniform(0, 600), rng.choice(sizes)) for _ in range(count)]


@pytest.mark.parametrize("sizes", [[0.3], [0.1] * 20 + [2, 25], [0.5, 10, 60]])
@pytest.mark.parametrize("slowness", [1, 1.25])
def test_whatever_is_accepted_is_in_time(sizes, slowness):
    answered = simulate(arrivals := flood(0, sizes), slowness)
    assert len(answered) < len(arrivals)
    assert all(at <= job.deadline for job, at in answered.items())
    assert sum(job.work for job in answered) * slowness > 550  # It was not done by refusing.


def test_a_flood_of_short_requests_does_not_shut_out_long_ones():
    arrivals = flood(1, [0.2] * 100 + [10])
    assert sum(job.work == 10 for job in simulate(arrivals)) >= 10


def test_a_refusal_goes_by_work_and_says_how_long_to_wait():
    schedule = new_schedule()
    assert all(isinstance(offer(schedule, 25), Job) for _ in range(3))
    refusal = offer(schedule, 25)
    assert (refusal.status, refusal.retry_after) == (429, LONGEST_RETRY_AFTER)
    assert isinstance(offer(schedule, 0.5), Job)

    schedule = new_schedule()
    assert all(isinstance(offer(schedule, 0.1), Job) for _ in range(500))


def test_a_request_that_may_be_late_gets_its_try_on_an_idle_server():
    schedule = new_schedule()
    giant, second, short = (offer(schedule, seconds) for seconds in (500, 500, 0.5))
    assert [type(outcome) for outcome in (giant, second, short)] == [Job, RequestError, Job]
    assert schedule.next_batch(0) == [giant]
    giant.started = True
    assert schedule.next_batch(1, short_only=True) == [short]


def test_a_short_request_overtakes_only_while_the_long_one_has_time():
    schedule = new_schedule()
    offer(schedule, 50).started = True
    short = offer(schedule, 1)
    assert schedule.next_batch(10, short_only=True) == [short]
    assert schedule.next_batch(40, short_only=True) == []
