import json
import tracemalloc
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from asgiref.sync import async_to_sync
from django.db import IntegrityError, connection, transaction

from porch_django.db import dialects
from porch_django.db.rows import INSERTED, NewJob
from porch_django.jobs import JobRef, enqueue, job
from porch_django.models import Job
from porch_django.queue.lifecycle.enqueue import insert_many

pytestmark = pytest.mark.django_db


@pytest.fixture
def send():
    return job("send", queue="mail", priority=3)(lambda to, subject="hi", *, copy=False: None)


def test_one_insert_stores_the_arguments_by_name_without_defaults(send, django_assert_num_queries):
    with django_assert_num_queries(1):
        ref = send.enqueue("a", copy=True)
    row = Job.objects.get()
    assert ref == JobRef(row.pk, "send", None)
    assert json.loads(row.payload) == {"to": "a", "copy": True}
    assert (row.queue, row.priority, row.state, row.not_before) == ("mail", 3, "waiting", 0)


def test_parameters_may_have_any_name():
    job("any")(lambda self, **rest: None).enqueue(self=1, delay=2, kind=3)
    assert json.loads(Job.objects.get().payload) == {"self": 1, "delay": 2, "kind": 3}


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "missing 'to'"),
        ((), {"to": "a", "cc": 1}, "unexpected 'cc'"),
        (("a",), {"to": "b"}, "multiple values"),
        (("a", "b", "c"), {}, "too many"),
    ],
)
def test_arguments_that_do_not_fit_write_nothing(send, args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        send.enqueue(*args, **kwargs)
    assert not Job.objects.exists()


def test_aenqueue(send):
    assert async_to_sync(send.aenqueue)("a").id == Job.objects.get().pk


def test_using_makes_a_copy(send):
    send.using(queue="slow").using(priority=-1).enqueue("a")
    send.enqueue("b")
    stored = Job.objects.order_by("pk").values_list("queue", "priority")
    assert list(stored) == [("slow", -1), ("mail", 3)]


@pytest.mark.parametrize("delay", [90, 90.0, timedelta(seconds=90)])
@pytest.mark.parametrize("zone", ["Pacific/Auckland", "America/Los_Angeles"])
def test_a_delay_counts_on_the_databases_clock(send, settings, delay, zone):
    settings.USE_TZ, settings.TIME_ZONE = False, zone
    before = dialects.current().now()
    send.using(delay=delay).enqueue("a")
    send.using(delay=delay).enqueue_many([{"to": "b"}])
    after = dialects.current().now()
    assert [before <= row.not_before - 90_000 <= after for row in Job.objects.all()] == [True] * 2


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "America/Los_Angeles"])
def test_a_naive_run_after_is_local_time(send, settings, zone):
    settings.USE_TZ, settings.TIME_ZONE = False, zone
    moment = datetime(2040, 1, 1, tzinfo=UTC)
    send.using(run_after=moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)).enqueue("a")
    assert Job.objects.get().not_before == moment.timestamp() * 1000


def test_a_later_using_replaces_the_due_time(send):
    send.using(delay=60).using(run_after=datetime(1900, 1, 1, tzinfo=UTC)).enqueue("a")
    assert Job.objects.get().not_before == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delay": 1, "run_after": datetime.now(UTC)}, "not both"),
        ({"delay": -1}, "between 0"),
        ({"delay": float("nan")}, "between 0"),
        ({"delay": "5"}, "number of seconds"),
        ({"run_after": 5}, "datetime"),
        ({"queue": "a b"}, "not a valid queue name"),
        ({"queue": "Mail"}, "only in case"),
        ({"priority": 1.5}, "whole number"),
    ],
)
def test_bad_options_are_refused(send, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        send.using(**options)


def test_by_name_takes_the_handlers_options_if_there_is_one(send):
    enqueue("send", {"to": "a"}, priority=0)
    enqueue("elsewhere")
    stored = Job.objects.order_by("pk").values_list("kind", "queue", "priority", "payload")
    assert list(stored) == [("send", "mail", 0, '{"to":"a"}'), ("elsewhere", "default", 0, "{}")]


def test_by_name_refuses_a_payload_that_is_no_dict():
    with pytest.raises(TypeError, match="dict of arguments"):
        enqueue("kind", [1])


def test_enqueue_many_keeps_order_and_text(send):
    texts = [f"{n} %s ' \" \\ \0 😀" for n in range(2100)]
    assert send.enqueue_many({"to": text} for text in texts) == 2100
    stored = Job.objects.order_by("pk").values_list("payload", flat=True)
    assert [json.loads(payload)["to"] for payload in stored] == texts
    assert send.enqueue_many([]) == 0


def test_enqueue_many_is_all_or_nothing(send):
    with pytest.raises(TypeError, match="missing 'to'"):
        send.enqueue_many([{"to": "a"}] * 2500 + [{}])
    assert not Job.objects.exists()


def test_enqueue_many_holds_only_a_chunk_in_memory(send):
    tracemalloc.start()
    send.enqueue_many({"to": "x" * 100_000} for _ in range(300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * 2**20


def test_a_failed_insert_dooms_the_transaction_even_if_it_is_caught(send):
    def refuse(*args):
        raise IntegrityError

    with transaction.atomic():
        with connection.execute_wrapper(refuse), pytest.raises(IntegrityError):
            send.enqueue("a")
        assert transaction.get_rollback()


@pytest.mark.parametrize(
    "values", ["'mail', 0, ''", "'mail', '2026-01-01 10:00:00', 0", "x'6d', 0, 0", "'mail', 0.5, 0"]
)
@pytest.mark.skipif(connection.vendor != "sqlite", reason="The others convert or refuse these.")
def test_a_plain_insert_of_the_wrong_type_is_refused(values):
    with pytest.raises(IntegrityError, match="wf_jobs_n"), connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO wf_jobs (kind, not_before, priority, payload) VALUES ({values}, '{{}}')"
        )


def test_rows_that_differ_in_every_column_go_in_together(db):
    rows = [
        NewJob("a", '{"n":1}', "key", None, "mail", 1, 2**40, '{"a":1}', "[]", 5, 2**41),
        NewJob("b", '{"n":2}', None, "id", "default", -1),
    ]
    assert insert_many(rows) == 2
    assert list(Job.objects.order_by("pk").values_list(*INSERTED)) == [row[:-2] for row in rows]
