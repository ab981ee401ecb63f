from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import IntegrityError, connection, transaction
from django.db.transaction import TransactionManagementError
from django.test import TestCase
from django.utils import timezone

from porch_django.jobs import Snooze, enqueue, job
from porch_django.models import Job
from porch_django.support import clock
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


def break_through_the_orm():
    Note.objects.create(text=None)


def break_through_sql():
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO app_note (text) VALUES (NULL)")


@pytest.mark.parametrize("function", [break_through_the_orm, break_through_sql])
def test_a_database_error_is_the_jobs_failure_and_the_test_can_go_on(function):
    job(function).enqueue()
    with pytest.raises(IntegrityError):
        drain()
    assert Job.objects.values_list("state", "attempts").get() == ("waiting", 1)


def test_writes_from_before_a_failure_stay_as_they_would_under_a_runner():
    @job
    def half_done():
        Note.objects.create(text="first half")
        with transaction.atomic():
            break_through_the_orm()

    half_done.enqueue()
    assert drain(raise_errors=False) == 1
    assert Note.objects.get().text == "first half"


def test_a_swallowed_database_error_does_not_pass_for_a_success():
    @job
    def careless():
        with suppress(IntegrityError):
            break_through_the_orm()

    careless.enqueue()
    with pytest.raises(TransactionManagementError, match=r"careless #.* inside the `try`"):
        drain()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: drain(until=timedelta(hours=1)), "until must be a datetime"),
        (lambda: drain(until=0), "until must be a datetime"),
        (lambda: drain(max_jobs=None), "max_jobs must be a whole number"),
        (lambda: enqueued(break_through_sql), "takes a @job handler"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()
