"""Real runners, whose sweep is too rare to help them."""

import threading

import pytest
from django.db import connection
from django.db.backends.utils import CursorWrapper

from porch_django import schedules
from porch_django.jobs import job
from porch_django.models import Job, Schedule
from porch_django.queue.schedules.scheduler import Scheduler
from porch_django.wake import pokes
from tests.waiting import wait_for


@pytest.fixture
def polls(monkeypatch):
    """For each poll: how many queries its thread had made by then, and when it is to wake."""
    made, log = threading.local(), []
    execute, fire = CursorWrapper.execute, Scheduler.fire

    def counting(self, *args):
        made.count = getattr(made, "count", 0) + 1
        return execute(self, *args)

    def logging(self, *args):
        next_at = fire(self, *args)
        log.append((made.count, next_at))
        return next_at

    monkeypatch.setattr(CursorWrapper, "execute", counting)
    monkeypatch.setattr(Scheduler, "fire", logging)
    return log


def test_a_change_is_followed_with_no_sweep(start_runner, polls):
    ran = []
    report = job("report")(lambda n: ran.append(n))
    schedules.set("hourly", job("hourly")(lambda: None).prepare(), every=3600)
    schedules.pause("hourly")
    start_runner()
    wait_for(lambda: polls)

    def waits_for(name):
        stored = Schedule.objects.get(name=name).next_at
        wait_for(lambda: polls[-1][1] == stored, what=f"a timer for {name}")

    schedules.set("r", report.prepare(1), every=7200)
    waits_for("r")
    schedules.resume("hourly")
    waits_for("hourly")
    schedules.set("r", report.prepare(2), every=1)
    wait_for(lambda: ran)
    schedules.delete("r")
    waits_for("hourly")
    assert set(ran) == {2}


def test_ten_thousand_cost_an_idle_runner_no_more_queries_than_one(start_runner, polls):
    schedules.set("r", job("report")(lambda: None).prepare(), every=3600)
    start_runner()

    def queries_per_poll():
        start = len(polls)
        wait_for(lambda: pokes.send(connection.alias) or len(polls) > start + 5)
        return {polls[n + 1][0] - polls[n][0] for n in range(start + 1, start + 5)}

    with_one = queries_per_poll()
    row = Schedule.objects.values("kind", "payload", "options", "every_ms", "next_at").get()
    many = (Schedule(name=f"r{n}", paused=n % 2, **row) for n in range(10_000))
    Schedule.objects.bulk_create(many, batch_size=1000)
    assert queries_per_poll() == with_one
    assert not Job.objects.exists()
