from datetime import timedelta

import pytest

from porch_django.celery import shared_task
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
