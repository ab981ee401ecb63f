from datetime import timedelta

import pytest
from django.apps import apps
from django.core.checks import run_checks

from porch_django import schedules
from porch_django.celery import crontab, shared_task
from porch_django.db import dialects
from porch_django.models import Job
from porch_django.queue.schedules.scheduler import Scheduler
from porch_django.support import clock
from porch_django.testing import drain


@pytest.mark.django_db
def test_an_entry_ticks_with_its_arguments_and_the_tasks_queue(app):
    entry = {"task": "note", "schedule": timedelta(minutes=1), "args": (1,), "kwargs": {"y": b"2"}}
    app.conf.beat_schedule = {"note it down": entry}
    ran = []
    shared_task(name="note", queue="notes")(lambda x, y: ran.append((x, y)))
    db, scheduler = dialects.current(), Scheduler()
    scheduler.fire(db, db.now())
    with clock.shifted(61_000):
        scheduler.fire(db, db.now())
        assert Job.objects.get(kind="note").queue == "notes"
        drain()
    assert ran == [(1, b"2")]


@pytest.mark.django_db
def test_entries_that_are_added_after_start_up_are_declared(app):
    task = shared_task(name="note")(lambda x=0: None)
    app.conf.beat_schedule["late"] = {"task": "note", "schedule": crontab(0, 4)}
    app.add_periodic_task(30, task.s(1))
    assert (schedules.get("late").cron, schedules.get("note(1)").kind) == ("0 4 * * *", "note")


@pytest.mark.django_db
def test_a_task_takes_a_schedule_at_run_time():
    ran = []
    task = shared_task(name="note")(lambda *args: ran.append(args))
    schedules.set("for-ann", task.prepare("ann", b"1"), every=60)
    db = dialects.current()
    with clock.shifted(61_000):
        Scheduler().fire(db, db.now())
        drain()
    assert ran == [("ann", b"1")]


@pytest.mark.django_db
def test_check_names_the_schedules_that_would_never_tick(app, settings, monkeypatch):
    def warnings():
        return [m.id for m in run_checks() if (m.id or "").startswith("porch_celery")]

    settings.CELERY_BEAT_SCHEDULE = {"nightly": {"task": "note", "schedule": 60}}
    assert warnings() == ["porch_celery.W002"]
    app.config_from_object("django.conf:settings", namespace="CELERY")
    assert warnings() == []
    installed = apps.is_installed
    monkeypatch.setattr(apps, "is_installed", lambda n: n == "django_celery_beat" or installed(n))
    assert warnings() == ["porch_celery.W001"]


@pytest.mark.django_db
def test_a_name_that_is_made_from_the_arguments_shows_no_secret_and_loses_no_entry(app):
    task = shared_task(name="sync")(lambda account, api_key=None, *more: None)
    calls = [task.s(1, "hunter2"), task.s(1, "hunter3"), task.s(1, "hunter2")]
    calls += [task.s(2, api_key="hunter2"), task.s("x" * 500), task.s("x" * 501)]
    names = [app.add_periodic_task(30, call) for call in calls]
    first, second = "sync(1, ********)", "sync(1, ********) #2"
    assert names[:4] == [first, second, first, "sync(2, api_key=********)"]
    assert len(schedules.all()) == 5
    assert schedules.get(second).arguments == {"account": 1, "api_key": "hunter3"}
