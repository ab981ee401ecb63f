import json
import math
import re
from decimal import Decimal

import pytest
from django.db import connection

from porch_django.jobs import discard, job
from porch_django.queue import failures
from porch_django.queue.codec import payloads
from tests.admin import rows


@pytest.mark.parametrize(
    ("error", "reason"),
    [(failures.Cancelled, "It was cancelled."), (failures.Crashed, "It kept killing its process.")],
)
def test_a_job_that_raised_nothing_says_how_it_ended(read, error, reason):
    rows.failed(errors=failures.append(None, failures.Failure.of(error())))
    assert reason in (page := read("job/"))
    assert ("fix its cause" in page) == (error is failures.Crashed)


def test_a_jobs_page_shows_its_deadline_and_a_pending_discard(read):
    late = rows.waiting(expires_at=rows.now() + 4 * rows.MINUTE + 50_000)
    assert "in 4 min</time>, unless it has started" in read(f"job/{late.pk}/change/")
    busy = rows.running(rows.runner(), expires_at=rows.now())
    discard(busy.pk)
    page = read(f"job/{busy.pk}/change/")
    assert "Code discarded it. It goes when it stops." in page
    assert "Expires" not in page


def test_a_jobs_page_shows_a_timeout_from_its_enqueue(read):
    own, plain = rows.waiting(timeout_ms=2500), rows.waiting()
    assert "Its own timeout</th><td>2.5 s" in read(f"job/{own.pk}/change/")
    assert "Its own timeout" not in read(f"job/{plain.pk}/change/")


@pytest.mark.parametrize("kind", ["mail", "private"])
def test_meta_is_masked_like_arguments(read, kind):
    job("private", sensitive=True)(lambda password: None)
    meta = {"scope": "<acme>", "user": {"api_key": "k-123456"}, "url": "/in?p=hunter22"}
    payload = payloads.encode({"password": "hunter22"})
    one = rows.waiting(kind, payload=payload, meta=payloads.encode(meta))
    page = read(f"job/{one.pk}/change/")
    assert ("&lt;acme&gt;" in page) == (kind == "mail")
    assert not re.search("<acme>|k-123456|hunter22", page)


def test_meta_that_cannot_be_read_is_masked_whole(read):
    one = rows.waiting(meta='{"token": "k-123456')
    assert "k-123456" not in read(f"job/{one.pk}/change/")


def test_each_row_says_why_and_what_to_do(read):
    rows.one_of_each()
    page = read("job/")
    for text in ("It runs in 4 min.", "OSError: no route to host", "Add threads", "rate limit"):
        assert text in page
    assert not re.search(r"\d{13}", page)


def test_a_jobs_page_shows_arguments_errors_progress_and_runner(read):
    payload = payloads.encode({"total": Decimal("9.90"), "to": "Zoë"})
    columns = {"payload": payload, "errors": rows.errors("boom", "File jobs.py, line 7")}
    busy = rows.running(rows.runner(), progress=(3, 1200), **columns)
    page = read(f"job/{busy.pk}/change/")
    for text in ("<pre>9.90</pre>", "Zoë", "jobs.py, line 7", "3 of 1,200", "web-1:4021"):
        assert text in page
    assert re.findall(r'name="action" value="(\w+)"', page) == ["cancel"]


@pytest.mark.parametrize(
    "columns",
    [
        {"payload": "{not json"},
        {"payload": "[1]"},
        {"payload": ""},
        {"payload": "[" * 100_000},
        {"payload": '{"\\ud800": "\\udfff\\u0000"}'},
        {"payload": '{"a": {"$porch": "uuid", "value": 1}}'},
        {"payload": json.dumps({"a": "x" * 2**20})},
        {"errors": "written by hand"},
        {"not_before": 2**63 - 1},
        {"enqueued_at": -(2**62)},
        {"state": "running"},
    ],
    ids=lambda columns: ascii(columns)[:30],
)
def test_rows_written_by_hand_break_no_page(read, columns):
    odd = rows.waiting(**columns)
    assert "Queues" in read("overview/")
    for address in ("job/", f"job/{odd.pk}/change/"):
        page = read(address)
        assert f"mail #{odd.pk}" in page
        assert len(page) < 100_000


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite stores these.")
def test_values_of_the_wrong_type_break_no_page(read):
    odd = rows.waiting()
    with connection.cursor() as cursor:
        cursor.execute("UPDATE wf_jobs SET enqueued_at = 'noon', payload = CAST(x'7bff' AS TEXT)")
    assert "Queues" in read("overview/")
    assert f"mail #{odd.pk}" in read("job/")
    assert "is not a time in milliseconds" in read(f"job/{odd.pk}/change/")


@pytest.mark.parametrize(
    "odd", [{"error": None}, {"at": math.inf}, {"attempt": "1"}, {"message": "\ud800\0"}, None]
)
def test_errors_written_by_hand_break_no_page(read, odd):
    [entry] = json.loads(rows.errors("boom"))
    failed = rows.failed(errors=json.dumps([entry | odd]) if odd else "[" * 50_000)
    for address in ("job/", f"job/{failed.pk}/change/"):
        assert f"mail #{failed.pk}" in read(address)
