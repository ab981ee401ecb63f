import pytest

from porch_django.jobs import Concurrency, job
from porch_django.queue import dialects
from porch_django.queue.dispatch import Dispatcher, Room
from porch_django.runner.links import Outage
from porch_django.runner.pool import Pool
from porch_django.runner.turns import Turns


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
    pool, dispatcher = Pool(1, Turns(False, object), Outage()), Dispatcher(1)
    dispatcher.look(dialects.current())
    while dispatcher.has_lanes:
        pool.submit(dispatcher.claim(dialects.current(), Room(jobs=10, time=10)))
    assert [claim.definition.kind for claim in pool.ready] == order
    first, second = (claim.id for claim in pool.ready if claim.definition.limited)
    assert first < second
