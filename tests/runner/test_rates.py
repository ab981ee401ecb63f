"""A rate's turn, on the way from the claim to the handler."""

import time

import pytest
from django.db import OperationalError

from porch_django import clock, signals
from porch_django.jobs import Rate, job
from porch_django.models import Job, Limit
from porch_django.queue import dialects
from porch_django.queue.claims import Ending
from porch_django.queue.control import Run
from porch_django.runner.engine import Engine
from porch_django.runner.executor import Executor
from porch_django.runner.plan import Plan
from porch_django.runner.pool import Pool
from tests.queue.helpers import claim
from tests.waiting import wait_for

HOUR_MS = 3_600_000


def claimed(handler):
    job("daily", atomic=True, rate=Rate(1, per=86_400))(handler).enqueue()
    [held] = claim()
    return held


def test_a_job_that_is_handed_back_unstarted_keeps_its_rates_turn(start_runner, monkeypatch):
    submit, submitted, runs = Pool.submit, [], []

    def too_late_at_first(pool, claims):
        if claims and not submitted:
            claims[0].start_by = 0
        submitted.extend(claims)
        submit(pool, claims)

    monkeypatch.setattr(Pool, "submit", too_late_at_first)
    job("daily", rate=Rate(1, per=86_400))(lambda n: runs.append(n)).enqueue_many(
        [{"n": 1}, {"n": 2}]
    )
    start_runner()
    wait_for(lambda: Job.objects.count() == 1)
    assert runs == [1]
    assert Limit.objects.get().next_start > dialects.current().now() + 86_000_000


def test_a_job_whose_transaction_cannot_begin_keeps_its_turn(transactional_db, monkeypatch):
    def refuse(self, impatient):
        raise OperationalError("database is locked")

    held = claimed(lambda: None)
    monkeypatch.setattr(type(dialects.current()), "begin_writing", refuse)
    assert Executor().execute(Run(held)).ending is Ending.UNSTARTED
    assert held.unused_turn == Limit.objects.values_list("pk", "next_start").get()


@pytest.mark.parametrize(("divisor", "ending"), [(1, Ending.COMMITTED), (0, Ending.FAILED)])
def test_a_transaction_that_begins_late_puts_off_the_next_start(transactional_db, divisor, ending):
    held = claimed(lambda: 1 / divisor)
    held.start_by, before = 0, Limit.objects.get().next_start
    with clock.shifted(HOUR_MS):
        assert Executor().execute(Run(held)).ending is ending
    assert Limit.objects.get().next_start >= before + HOUR_MS
    assert held.unused_turn is None


def test_a_transaction_that_begins_after_the_next_start_runs_nothing(transactional_db):
    runs = []
    held = claimed(lambda: runs.append(1))
    held.start_by = 0
    Limit.objects.update(next_start=1)
    assert Executor().execute(Run(held)).ending is Ending.UNSTARTED
    assert (runs, Limit.objects.get().next_start) == ([], 1)


def test_the_time_that_receivers_take_does_not_make_a_job_late(transactional_db):
    def receiver(**kwargs):
        Limit.objects.update(next_start=1)

    run = Run(claimed(lambda: None))
    run.began -= 600
    run.claim.start_by -= 500
    signals.job_started.connect(receiver)
    try:
        assert Executor().execute(run).ending is Ending.COMMITTED
    finally:
        signals.job_started.disconnect(receiver)


def test_a_backlog_in_another_queue_does_not_put_off_a_held_jobs_timer(transactional_db, configure):
    configure(POLL_INTERVAL=600)
    job("rated", rate=Rate(1, per=1))(lambda: None).enqueue_many([{}] * 2)
    job("plenty", queue="other")(lambda: None).enqueue_many([{}] * 50)
    actor = Engine(Plan.of()).actor
    actor._step(dialects.current())
    assert Job.objects.filter(kind="rated", state="waiting", limit_id__gt=0).exists()
    assert actor._look_at < time.monotonic() + 1
