"""A rate's reservation, on the way from the claim to the handler."""

import time

import pytest
from django.db import OperationalError

from porch_django import signals
from porch_django.db import dialects
from porch_django.jobs import Rate, job
from porch_django.models import Job, Limit
from porch_django.queue.attempts import Attempt
from porch_django.queue.claims import Ending
from porch_django.runner.execution import contexts
from porch_django.runner.execution.executor import Executor
from porch_django.runner.execution.pool import Pool
from porch_django.support import clock
from tests.queue.helpers import claim, execute
from tests.waiting import wait_for

HOUR_MS = 3_600_000


def claimed(handler):
    job("daily", atomic=True, rate=Rate(1, per=86_400))(handler).enqueue()
    [held] = claim()
    return held


def test_a_job_that_is_handed_back_unstarted_keeps_its_reservation(start_runner, monkeypatch):
    submit, submitted, runs = Pool.submit, [], []

    def too_late_at_first(pool, claims, start_by):
        submit(pool, claims, start_by if submitted else 0)
        submitted.extend(claims)

    monkeypatch.setattr(Pool, "submit", too_late_at_first)
    job("daily", rate=Rate(1, per=86_400))(lambda n: runs.append(n)).enqueue_many(
        [{"n": 1}, {"n": 2}]
    )
    start_runner()
    wait_for(lambda: Job.objects.count() == 1)
    assert runs == [1]
    assert Limit.objects.get().next_start > dialects.current().now() + 86_000_000


def test_a_job_whose_transaction_cannot_begin_keeps_its_reservation(transactional_db, monkeypatch):
    def refuse(*args):
        raise OperationalError("database is locked")

    held = claimed(lambda: None)
    monkeypatch.setattr(type(dialects.current()), "begin_writing", refuse)
    outcome = execute(held)
    assert outcome.ending is Ending.UNSTARTED
    assert outcome.reservation[:2] == Limit.objects.values_list("pk", "next_start").get()


@pytest.mark.parametrize(("divisor", "ending"), [(1, Ending.COMMITTED), (0, Ending.FAILED)])
def test_a_transaction_that_begins_late_puts_off_the_next_start(transactional_db, divisor, ending):
    held = claimed(lambda: 1 / divisor)
    held.start_by, before = 0, Limit.objects.get().next_start
    with clock.shifted(HOUR_MS):
        outcome = execute(held)
    assert outcome.ending is ending
    assert Limit.objects.get().next_start >= before + HOUR_MS
    assert outcome.reservation is None


def test_a_transaction_that_begins_after_the_next_start_runs_nothing(transactional_db):
    runs = []
    held = claimed(lambda: runs.append(1))
    held.start_by = 0
    Limit.objects.update(next_start=1)
    assert execute(held).ending is Ending.UNSTARTED
    assert (runs, Limit.objects.get().next_start) == ([], 1)


def test_the_time_that_receivers_take_does_not_make_a_job_late(transactional_db):
    def receiver(**kwargs):
        Limit.objects.update(next_start=1)

    attempt = Attempt(claimed(lambda: None))
    attempt.began -= 600
    attempt.start_by = time.monotonic() - 500
    signals.job_started.connect(receiver)
    try:
        assert contexts.new_base().run(Executor(attempt).run).ending is Ending.COMMITTED
    finally:
        signals.job_started.disconnect(receiver)


def test_a_backlog_in_another_queue_does_not_put_off_a_held_job(start_runner):
    job("rated", rate=Rate(1, per=0.2))(lambda: None).enqueue_many([{}] * 2)
    job("plenty", queue="other")(lambda: time.sleep(0.01)).enqueue_many([{}] * 5000)
    start_runner()
    wait_for(lambda: not Job.objects.filter(kind="rated").exists())
    assert Job.objects.filter(kind="plenty", state="waiting").exists()
