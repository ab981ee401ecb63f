import pickle
from datetime import UTC, datetime, timedelta

import django
import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.http import QueryDict
from django.utils import timezone

from porch_django.models import Job
from porch_django.testing import drain, enqueued
from tests.app.models import Note
from tests.task_backend import samples
from tests.task_backend.api import BACKEND, InvalidTask, Status, needs_options, tasks

pytestmark = pytest.mark.django_db


def test_the_backend_has_every_capability():
    backend = tasks.default_task_backend
    assert backend.supports_defer and backend.supports_async_task
    assert backend.supports_get_result and backend.supports_priority


def test_a_task_is_one_insert_under_its_own_name(django_assert_num_queries):
    with django_assert_num_queries(1):
        result = samples.echo.using(queue_name="mail", priority=7).enqueue(1, b=2)
    job = Job.objects.get()
    assert job.kind == "task:tests.task_backend.samples.echo"
    assert (job.queue, job.priority, job.result_id) == ("mail", 7, result.id)
    assert job.payload == '{"args":[1],"kwargs":{"b":2}}'
    assert (result.status, result.attempts, result.started_at) == (Status.READY, 0, None)


def test_a_rollback_takes_the_task_with_it():
    with transaction.atomic():
        samples.echo.enqueue()
        transaction.set_rollback(True)
    assert not Job.objects.exists()


def test_enqueued_lists_a_tasks_calls():
    samples.echo.enqueue(1, b=2)
    samples.note.enqueue("other")
    assert enqueued(samples.echo) == [{"args": [1], "kwargs": {"b": 2}}]
    assert enqueued(samples.echo.module_path) == enqueued(samples.echo)


def test_higher_priorities_run_first():
    for priority in (0, -100, 100, 5.0):
        samples.note.using(priority=priority).enqueue(str(priority))
    drain()
    assert [note.text for note in Note.objects.order_by("pk")] == ["100", "5.0", "0", "-100"]


@pytest.mark.parametrize("use_tz", [True, False])
def test_a_deferred_task_waits_for_its_time(settings, use_tz):
    settings.USE_TZ, settings.TIME_ZONE = use_tz, "Asia/Tokyo"
    later = timezone.now() + timedelta(hours=1)
    result = samples.echo.using(run_after=later).enqueue()
    assert drain(until=later - timedelta(minutes=1)) == 0
    assert drain(until=later) == 1
    result = samples.echo.get_result(result.id)
    assert result.task.run_after == later
    assert abs(result.enqueued_at - timezone.now()) < timedelta(minutes=1)


def test_arguments_arrive_as_json_gives_them_back():
    result = samples.echo.enqueue((1, b"two"), {3: None}, stored=range(2), args="a")
    expected = [[[1, "two"], {"3": None}], {"stored": [0, 1], "args": "a"}]
    assert [result.args, result.kwargs] == expected
    drain()
    result.refresh()
    assert result.return_value == expected


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (datetime(2030, 1, 1, tzinfo=UTC), TypeError, "Unsupported type"),
        (b"\xff", ValueError, "Unsupported value"),
        (float("inf"), ValueError, "JSON lacks"),
        ({"$porch": "uuid"}, ValueError, "reserved"),
        ("x" * 2**20, ValueError, "MAX_PAYLOAD_BYTES"),
    ],
    ids=["datetime", "bytes", "infinity", "tag", "size"],
)
def test_what_json_cannot_hold_is_refused(value, error, message, heard):
    with pytest.raises(error, match=message):
        samples.echo.enqueue(value)
    assert not Job.objects.exists()
    assert heard == []


def test_a_querydict_is_refused_if_it_would_lose_values():
    with pytest.raises(ValueError, match="several values for 'size'"):
        samples.echo.enqueue(form={"nested": [QueryDict("size=s&size=m")]})
    assert not Job.objects.exists()
    assert samples.echo.enqueue(QueryDict("size=s")).args == [{"size": "s"}]


@pytest.mark.parametrize("value", [[10**3999] * 1000, range(2**21)], ids=["digits", "items"])
def test_too_much_is_refused_before_it_is_converted(value, monkeypatch):
    monkeypatch.setattr("porch_django.task_backend.rows.json", None)
    with pytest.raises(ValueError, match="MAX_PAYLOAD_BYTES"):
        samples.echo.enqueue(value)


def test_async_code_can_enqueue_and_read():
    result = async_to_sync(samples.anote.aenqueue)("hello")
    drain()
    async_to_sync(result.arefresh)()
    assert result.return_value == Note.objects.get().text == "hello"


@pytest.mark.parametrize(
    "options", [{"queue_name": "unlisted"}, {"priority": 101}, {"run_after": datetime(2030, 1, 1)}]
)
def test_djangos_own_rules_hold(options):
    with pytest.raises(InvalidTask):
        samples.echo.using(**options)


def test_a_queue_name_must_suit_porch_too(settings):
    settings.TASKS = {"default": {"BACKEND": BACKEND, "QUEUES": []}}
    assert samples.echo.using(queue_name="any").queue_name == "any"
    with pytest.raises(InvalidTask, match="not a valid queue name"):
        samples.echo.using(queue_name="two words")


def test_a_task_that_no_runner_could_import_is_refused():
    with pytest.raises(InvalidTask, match=r"samples\.plain' names a function, not a Task"):
        tasks.task(samples.plain).enqueue()
    assert not Job.objects.exists()


@needs_options
@pytest.mark.parametrize("value", [0, "3", True])
def test_a_bad_max_attempts_is_refused_where_it_is_written(value):
    with pytest.raises(InvalidTask, match=r"samples\.plain: max_attempts must be"):
        tasks.task(max_attempts=value)(samples.plain)


@pytest.mark.skipif(django.VERSION < (6, 1), reason="Tasks can be pickled from Django 6.1")
def test_a_task_survives_pickling():
    task = samples.fail_thrice.using(priority=3)
    assert pickle.loads(pickle.dumps(task)) == task
