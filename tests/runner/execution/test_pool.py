import math

import pytest

from porch_django.db import dialects
from porch_django.jobs import Concurrency, job
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.runner.config import RunnerConfig
from porch_django.runner.connections.control import Outage
from porch_django.runner.execution.pool import Pool


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"priority": -1}, ["plain", "plain", "limited", "limited"]),
        ({"priority": 0}, ["limited", "limited", "plain", "plain"]),
        ({"priority": -1, "queue": "other"}, ["limited", "limited", "plain", "plain"]),
    ],
)
def test_a_limited_job_goes_first_but_for_higher_priority_in_its_queue(db, options, order):
    job("plain")(lambda: None).enqueue_many([{}, {}])
    job("limited", concurrency=Concurrency(5), **options)(lambda: None).enqueue_many([{}, {}])
    pool, dispatcher = Pool(RunnerConfig.of(), None, Outage()), Dispatcher(1)
    dispatcher.poll(dialects.current())
    while dispatcher.has_lanes:
        pool.submit(dispatcher.claim(dialects.current(), Capacity(jobs=10, time=10)), math.inf)
    assert [claim.definition.kind for claim in pool.ready] == order
    first, second = (claim.id for claim in pool.ready if claim.definition.limited)
    assert first < second
