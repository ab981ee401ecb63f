from datetime import timedelta
from decimal import Decimal
from html import unescape

import pytest
from django.utils import timezone

from porch_django.jobs import job, retry
from porch_django.models import KeptResult
from porch_django.queue import failures
from porch_django.queue.codec import payloads
from porch_django.testing import drain
from tests.admin import rows
from tests.admin.rows import result


def test_results_can_be_found_and_read(read):
    kept = result(value=payloads.encode_value({"pages": 12}))
    result(kind="other", status="failed", errors=rows.errors("out of paper"))
    assert "out of paper" in read("keptresult/")
    assert "out of paper" not in read("keptresult/", q=kept.result_id)
    assert "&quot;pages&quot;: 12" in read(f"keptresult/{kept.pk}/change/")


def test_a_discarded_result_says_why_and_has_no_return_value(read):
    why, meta = "It expired before it started.", payloads.encode({"scope": "acme"})
    kept = result(status="discarded", note=why, meta=meta, started_at=5)
    result(kind="other")
    listed = read("keptresult/", status__exact="discarded")
    page = read(f"keptresult/{kept.pk}/change/")
    assert listed.count("porch-badge") == 1
    assert all(text in shown for text in ("Discarded", why) for shown in (listed, page))
    assert "acme" in page
    assert "Return value" not in page
    assert "Last run took" not in page


@pytest.mark.parametrize(
    ("value", "start"),
    [
        ("Zoë " * 9000 + "the end", '"Zoë Zoë '),
        ([Decimal("1.50")] * 900 + ["the end"], '["1.50", "1.50"'),
        ({"n": 7, "api_key": "hunter2!", "rows": ["x"] * 9000, "last": "the end"}, '{"n": 7'),
    ],
)
def test_long_values_start_readably_in_the_list_and_are_whole_on_their_page(read, value, start):
    kept = result(value=payloads.encode_value(value), payload=payloads.encode({"v": value}))
    listed, page = unescape(read("keptresult/")), read(f"keptresult/{kept.pk}/change/")
    assert f">{start}" in listed
    assert f">v={start}" in listed
    assert "the end" in page.partition("Return value")[2]
    assert read(f"keptresult/{kept.pk}/change/", whole=1).count("the end") == 2
    assert not any(raw in listed + page for raw in ("$porch", "u00eb", "hunter2!"))


def test_a_result_stays_current_through_a_failure_a_retry_and_a_success(read):
    outage = [True]

    @job("ship", keep=True, max_attempts=2, backoff=0)
    def ship():
        assert not outage

    ref = ship.enqueue()
    drain(until=timezone.now() + timedelta(hours=1), raise_errors=False)
    address = f"keptresult/{KeptResult.objects.get().pk}/change/"
    assert "Return value" not in read(address)
    retry(ref)
    assert "Failed, and retried" in read("keptresult/")
    assert "2 (0 since it was retried)" in read(f"job/{ref.id}/change/")
    outage.clear()
    drain()
    assert "Failed attempts</th><td>2<" in (page := read(address))
    assert ">None</pre>" in page
    assert "retried" not in page


def test_a_job_that_was_cancelled_and_retried_no_longer_reads_as_cancelled(read):
    cancelled = failures.append(None, failures.Failure.of(failures.Cancelled()))
    one = rows.failed(attempts=0, errors=cancelled)
    assert "A person cancelled it" in read("job/")
    retry(one.pk)
    assert "cancelled" not in read("job/")
    assert "Earlier errors" in (page := read(f"job/{one.pk}/change/"))
    assert "Failed attempts</th><td>0<" in page
