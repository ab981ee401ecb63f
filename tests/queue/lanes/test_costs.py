"""What a job costs the database as the load changes shape."""

import pytest
from django.db import connection

from porch_django.db import dialects
from porch_django.jobs import Rate, job
from porch_django.models import Job, Limit
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle import actions
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.support import clock
from porch_django.testing import drain
from porch_django.wake.hints import NewJob
from tests.queue.helpers import claim, database_work

pytestmark = pytest.mark.django_db
on_postgresql = pytest.mark.skipif(
    connection.vendor != "postgresql", reason="The others clear finished jobs from the index"
)


@pytest.mark.parametrize(("queues", "kinds"), [(500, 1), (1, 500)])
def test_many_lanes_share_their_queries_and_each_job_is_read_a_few_times(fill, queues, kinds):
    fill((f"queue{n % queues}", f"kind{n % kinds}") for n in range(2000))
    db, dispatcher, count = dialects.current(), Dispatcher(1), 0
    with database_work() as work:
        dispatcher.poll(db)
        while dispatcher.has_lanes:
            count += len(dispatcher.claim(db, Capacity(500, 500)))
    assert count == 2000
    assert work.queries < 40
    assert work.steps < 2000 * 50


def test_queues_that_a_runner_does_not_serve_are_not_read(fill):
    fill((f"{name}{n}", "work") for n in range(700) for name in ("Shop", "customer", "tenant"))
    fill([("mail", "work")])
    dispatcher = Dispatcher(1, frozenset({"mail", "default"}))
    with database_work() as work:
        dispatcher.poll(dialects.current())
    assert dispatcher.has_lanes
    assert work.queries < 15
    assert work.steps < 1500


@pytest.mark.parametrize("place", [0.5, 1])
def test_a_flood_of_delayed_jobs_holds_up_no_other_queue(fill, place):
    db, dispatcher = dialects.current(), Dispatcher(1)
    due = db.now() + 60_000
    for n in range(10):
        fill([("flood", "work")] * 600, not_before=due + 2 * n)
    fill([("other", "work")], not_before=due + int(20 * place) - 1)
    with clock.shifted(120_000):
        dispatcher.poll(db)
        assert {c.queue for c in dispatcher.claim(db, Capacity(2, 2))} == {"flood", "other"}
        assert Job.objects.filter(not_before__gt=0).count() > 3000
        while dispatcher.poll(db).next_at:
            pass
    assert not Job.objects.filter(not_before__gt=0).exists()


def finish_unvacuumed(fill, lanes):
    """The test's own transaction keeps them in the indexes, as an old snapshot does."""
    fill(lanes)
    dialects.current().run("DELETE FROM wf_jobs")


@on_postgresql
def test_a_lone_job_is_claimed_without_reading_the_finished_ones(fill):
    finish_unvacuumed(fill, [("default", "work")] * 10_000)
    fill([("default", "work")])
    job_id, dispatcher = Job.objects.get().pk, Dispatcher(1)
    with database_work() as work:
        dispatcher.follow(NewJob("default", "work", 0, job_id))
        [held] = dispatcher.claim(dialects.current(), Capacity(9, 9))
    assert (held.id, dispatcher.only_hinted, dispatcher.has_lanes) == (job_id, True, False)
    assert work.steps < 50


@on_postgresql
def test_a_drain_of_mixed_kinds_does_not_slow_down(fill):
    fill(("default", f"kind{n % 5}") for n in range(6000))
    db, dispatcher, costs = dialects.current(), Dispatcher(1), []
    db.run("ANALYZE wf_jobs")
    dispatcher.poll(db)
    for _ in range(5):
        with database_work() as work:
            for _ in range(20):
                dispatcher.claim(db, Capacity(50, 50))
        costs.append(work.steps)
    assert costs[-1] < 1.2 * costs[0]


def test_the_held_jobs_of_a_paused_queue_need_no_reviews():
    handler = job("call", rate=Rate(1, per=60, key="{key}"))(lambda key: None)
    handler.enqueue_many({"key": n % 20} for n in range(60))
    assert drain() == 20
    actions.pause("default")
    with clock.shifted(70_000):
        assert claim() == []
        assert not Limit.objects.exclude(review_at=None).exists()
        actions.resume("default")
        assert drain() == 20


def test_a_job_that_commits_late_in_a_flood_does_not_wait_for_its_end(fill):
    db, dispatcher = dialects.current(), Dispatcher(1)
    due = db.now() + 60_000
    fill([("flood", "work")] * 9000, not_before=due)
    with clock.shifted(120_000):
        dispatcher.poll(db)
        fill([("other", "work")], not_before=due + 1)
    with clock.shifted(600_000):
        dispatcher.poll(db)
        assert {c.queue for c in dispatcher.claim(db, Capacity(2, 2))} == {"flood", "other"}
