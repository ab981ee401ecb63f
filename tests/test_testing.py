from datetime import timedelta
from uuid import uuid4

import pytest
from django.test import TestCase
from django.utils import timezone

from porch_django import clock
from porch_django.jobs import Snooze, enqueue, job
from porch_django.models import Job
from porch_django.testing import drain, enqueued
from tests.app.models import Note

pytestmark = pytest.mark.django_db


class InsideTestCase(TestCase):
    def test_drain_runs_chains_of_jobs_of_every_sort(self):
        @job
        async def last():
            await Note.objects.acreate(text="last")

        @job(atomic=True)
        def first():
            Note.objects.create(text="first")
            last.enqueue()

        first.enqueue()
        assert drain() == 2
        assert [note.text for note in Note.objects.order_by("pk")] == ["first", "last"]
        assert not Job.objects.exists()


def test_an_error_is_recorded_and_then_raised():
    job("broken")(lambda: 1 / 0).enqueue_many([{}, {}])
    with pytest.raises(ZeroDivisionError):
        drain()
    rows = Job.objects.order_by("pk").values_list("state", "attempts")
    assert list(rows) == [("waiting", 1), ("waiting", 0)]


def test_ctrl_c_gets_through_whatever_is_asked():
    @job
    def interrupted():
        raise KeyboardInterrupt

    interrupted.enqueue()
    with pytest.raises(KeyboardInterrupt):
        drain(raise_errors=False)


def test_until_lets_time_pass_for_each_job_in_turn():
    @job
    def sleepy():
        raise Snooze(timedelta(minutes=25))

    sleepy.using(delay=60).enqueue()
    assert drain() == 0
    assert drain(until=timezone.now() + timedelta(hours=1)) == 3
    assert clock.shift_ms == 0


def test_max_jobs_stops_a_loop_but_allows_exactly_that_many():
    @job
    def again(times):
        if times > 1:
            again.enqueue(times - 1)

    again.enqueue(3)
    assert drain(max_jobs=3) == 3
    again.enqueue(4)
    with pytest.raises(RuntimeError, match="after 3 runs"):
        drain(max_jobs=3)


def test_enqueued_lists_decoded_arguments_of_waiting_jobs():
    handler, token = job("new", aliases="old")(lambda token: None), uuid4()
    handler.using(delay=60).enqueue(token)
    enqueue("old", {"token": 2})
    enqueue("other")
    Job.objects.create(kind="new", payload="{}", state="failed")
    assert enqueued(handler) == enqueued("new") == [{"token": token}, {"token": 2}]
