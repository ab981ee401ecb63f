import json
import math
import re
from copy import deepcopy
from decimal import Decimal

import django
import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import path

import porch_django.admin
from porch_django.admin import filters
from porch_django.jobs import job
from porch_django.models import Pause, Rollup, Schedule
from porch_django.queue import failures
from porch_django.queue.codec import payloads
from tests.admin import rows
from tests.admin.rows import MINUTE, result

ROOT = "/admin/porch/"
LISTS = ["overview/", "job/", "schedule/", "keptresult/"]

own_site = admin.AdminSite(name="ops")
porch_django.admin.register(own_site)
urlpatterns = [path("admin/", admin.site.urls), path("back/office/", own_site.urls)]


def rollup(kind):
    Rollup.objects.create(minute=rows.now() - MINUTE, kind=kind, succeeded=1200, total_seconds=60)


def test_empty_pages_say_what_would_fill_them(read):
    assert "no runner is live" in read("overview/")
    assert "No job is waiting" in read("job/")
    assert "keep=True" in read("keptresult/")


def test_the_overview_leads_with_stuck_jobs_by_cause(read):
    rows.one_of_each()
    rollup("mail")
    page = read("overview/")
    assert page.index("5 jobs are stuck.") < page.index("Runner gone") < page.index("Queues")
    for text in ("web-2:4021", "Gone", "Resume", "1,200 done", "50 ms"):
        assert text in page


def test_a_refresh_leaves_messages_for_the_next_whole_page(admin_client, read):
    admin_client.post(ROOT + "overview/", {"action": "pause", "queue": "mail"})
    part = admin_client.get(ROOT + "overview/", headers={"Porch-Refresh": "1"})
    assert 'id="porch-live"' in part.content.decode()
    assert "“mail” is paused" in read("job/")


def test_filters(listed):
    ids = {name: job.pk for name, job in rows.one_of_each().items()}
    causes = ["unserved", "abandoned", "overrun", "overdue", "failed"]
    assert listed() == set(ids.values())
    assert listed(stuck="yes") == {ids[cause] for cause in causes}
    for cause in causes:
        assert listed(stuck=cause) == {ids[cause]}
    assert listed(state=" Held") == {ids["held"]}
    assert listed(queue=" IMPORTS ") == {ids["paused"]}
    assert listed(kind="Renamed", state="waiting") == {ids["unserved"]}


@pytest.mark.parametrize("name", ["stuck", "state", "queue", "kind"])
@pytest.mark.parametrize("value", ["nonsense", "a\0b", "😀"])
def test_a_filter_that_makes_no_sense_matches_nothing(listed, name, value):
    rows.failed()
    assert listed(**{name: value}) == set()


@pytest.mark.parametrize(
    ("error", "reason"),
    [(failures.Cancelled, "It was cancelled."), (failures.Crashed, "It kept killing its process.")],
)
def test_a_job_that_raised_nothing_says_how_it_ended(read, error, reason):
    rows.failed(errors=failures.append(None, failures.Failure.of(error())))
    assert reason in (page := read("job/"))
    assert ("fix its cause" in page) == (error is failures.Crashed)


def test_each_row_says_why_and_what_to_do(read):
    rows.one_of_each()
    page = read("job/")
    for text in ("It runs in 4 min.", "OSError: no route to host", "Add threads", "rate limit"):
        assert text in page
    assert not re.search(r"\d{13}", page)


@pytest.mark.parametrize(
    "typed",
    [
        *("shop.SEND", "Zoë", " ZOË ", "Zoe\u0308", "東京", "😀", "100%", "a\\b", "order=981273"),
        *("DÉLAI", "zoë dépassé", '"délai dépassé"', "981273"),
    ],
)
def test_search_finds_kind_payload_and_error_as_people_type_them(listed, typed):
    payload = payloads.encode({"name": "Zoë 東京 😀 100% a\\b", "order": 981273})
    wanted = rows.failed("Shop.send", "Délai dépassé", payload=payload)
    rows.failed(payload='{"name": "Zed 100 ab"}')
    assert listed(q=typed) == {wanted.pk}


@pytest.mark.parametrize("typed", ["order_id=7", "message", "8762"])
def test_search_passes_over_longer_names_and_the_errors_bookkeeping(listed, typed):
    failure = failures.Failure("builtins.OSError", "no route", "", 1, 1_787_620_000_000, 187_620)
    rows.failed(payload='{"parent_order_id": 7}', errors=failures.append(None, failure))
    wanted = rows.failed(message="Message 8762 bounced", payload='{"order_id": 7}')
    assert listed(q=typed) - {8762} == {wanted.pk} - {8762}


def test_a_kind_that_is_spelled_just_so_stands_for_no_other(listed):
    small, capital = rows.waiting("ship"), rows.failed("Ship")
    assert listed(kind="ship") == {small.pk}
    assert listed(kind="Ship") == {capital.pk}
    assert listed(kind="Ship", state="waiting") == set()
    assert listed(kind="SHIP") == {small.pk, capital.pk}


def test_a_blank_queue_is_a_name_like_any_other(listed):
    blank, _ = rows.waiting(queue=""), rows.waiting()
    assert listed(queue="") == {blank.pk}


@pytest.mark.parametrize("address", ["job/?payload=%00", "keptresult/?status__exact=%00"])
def test_a_nul_in_one_of_djangos_own_lookups_is_refused(admin_client, address):
    assert admin_client.get(f"/admin/porch/{address}").status_code == 400


def test_search_by_id(listed):
    wanted = rows.waiting()
    mentions_it = rows.waiting(payload=json.dumps({"parent": wanted.pk}))
    assert listed(q=f" #{wanted.pk}") == {wanted.pk}
    assert listed(q=wanted.pk) == {wanted.pk, mentions_it.pk}
    assert listed(q="9" * 19) == listed(q="#" + "9" * 30) == set()


def test_a_long_search_is_refused(read):
    assert "at most 10 words" in read("job/", q="a " * 11)


def test_a_search_that_stops_short_says_so_and_offers_the_rest(listed, read, monkeypatch):
    monkeypatch.setattr(filters, "SEARCHED_ROWS", 2)
    old, *new = (rows.failed().pk for _ in range(3))
    assert listed(q="route") == set(new)
    assert "Only the newest 2 were searched" in read("job/", q="route")
    assert old in listed(q=old)
    assert listed(q="route", depth="all") == {old, *new}
    assert "Only the newest" not in read("job/", q="route", depth="all")


def test_a_jobs_page_shows_arguments_errors_progress_and_runner(read):
    payload = payloads.encode({"total": Decimal("9.90"), "to": "Zoë"})
    columns = {"payload": payload, "errors": rows.errors("boom", "File jobs.py, line 7")}
    busy = rows.running(rows.runner(), progress=(3, 1200), **columns)
    page = read(f"job/{busy.pk}/change/")
    for text in ("<pre>9.90</pre>", "Zoë", "jobs.py, line 7", "3 of 1,200", "web-1:4021"):
        assert text in page
    assert re.findall(r'name="action" value="(\w+)"', page) == ["cancel"]


@pytest.mark.parametrize("address", ["job/404/change/", "job/x/change/", "keptresult/404/change/"])
def test_a_row_that_is_gone_leads_back_to_the_list(admin_client, address):
    page = admin_client.get(ROOT + address, follow=True).content.decode()
    assert "is gone" in page or "no longer kept" in page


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


def test_html_in_stored_text_is_shown_as_text(admin_client, read):
    html = "<img src=x onerror=\"a('b')\">"
    stored = {"payload": json.dumps({html: html}), "errors": rows.errors(html, html)}
    broken = rows.failed(html, queue=html, **stored)
    busy = rows.running(rows.runner(host=html, kinds={html: None}, queues=[html]), html)
    invalid = rows.waiting(payload=html)
    kept = result(kind=html, queue=html, value=json.dumps(html), note=html, **stored)
    rollup(html)
    Schedule.objects.create(kind=html, cron=html, tz=html, next_at=1)
    addresses = [f"job/{one.pk}/change/" for one in (broken, busy, invalid)]
    pages = [read(address) for address in [*LISTS, *addresses, f"keptresult/{kept.pk}/change/"]]
    pages.append(read("job/", q=html, kind=html))
    for action in ("discard", "retry"):
        answer = admin_client.post(ROOT + addresses[0], {"action": action}, follow=True)
        pages.append(answer.content.decode())
    pages.append(read(f"job/{broken.pk}/history/"))
    for page in pages:
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page


def test_tasks_go_by_their_own_name(read, listed):
    task = rows.failed("task:shop.tasks.resize")
    result(kind=task.kind)
    rollup(task.kind)
    for address in ("overview/", "job/", "keptresult/", f"job/{task.pk}/change/"):
        text = re.sub(r"<[^>]*>", "", read(address))
        assert "shop.tasks.resize" in text
        assert "task:" not in text
    assert listed(kind="shop.tasks.resize") == {task.pk}


def test_a_tasks_arguments_read_as_its_caller_wrote_them(read, listed):
    payload = payloads.encode({"args": [7], "kwargs": {"width": 640}})
    task, plain = rows.failed("task:shop.resize", payload=payload), rows.failed(payload=payload)
    kept = result(kind=task.kind, payload=payload, value="null")
    for address in ("job/", "keptresult/"):
        assert ">7, width=640<" in read(address)
    for address in (f"job/{task.pk}/change/", f"keptresult/{kept.pk}/change/"):
        assert ">args[0]<" in (page := read(address))
        assert ">width<" in page
        assert ">null<" not in page
    assert ">kwargs<" in read(f"job/{plain.pk}/change/")
    assert listed(q="width=640", kind="shop.resize") == {task.pk}


def test_a_queue_that_is_empty_for_now_can_still_be_paused(read):
    job("resize", queue="Images")(lambda: None)
    result(kind="task:shop.email", queue="mail")
    assert {"images", "mail"} <= set(re.findall(r'"Pause: (\w+)"', read("overview/")))


def test_schedules_show_their_last_and_next_run(read):
    job("nightly", cron="@daily")(lambda: None)
    assert "Set when a runner starts" in read("schedule/")
    times = {"last_at": rows.now() - 200 * MINUTE, "next_at": rows.now() + 250 * MINUTE}
    last = rows.failed("nightly")
    Schedule.objects.create(
        kind="nightly", cron="0 0 * * *", tz="UTC", last_job_id=last.pk, **times
    )
    page = read("schedule/")
    for text in ("3 h ago", "in 4 h", f"job/{last.pk}/change/", "Failed"):
        assert text in page


def test_results_can_be_found_and_read(read):
    kept = result(value=payloads.encode_value({"pages": 12}))
    result(kind="other", status="failed", errors=rows.errors("out of paper"))
    assert "out of paper" in read("keptresult/")
    assert "out of paper" not in read("keptresult/", q=kept.result_id)
    assert "&quot;pages&quot;: 12" in read(f"keptresult/{kept.pk}/change/")


@pytest.mark.parametrize("address", [*LISTS, "job/?stuck=yes&q=route"])
def test_query_counts_do_not_grow_with_rows(admin_client, address):
    def count_after_adding(numbers):
        for n in numbers:
            rows.one_of_each()
            for _ in range(15):
                last = rows.failed(f"kind{n}", queue=f"queue{n}")
                result(kind=last.kind)
            rollup(last.kind)
            Pause.objects.create(queue=last.queue)
            Schedule.objects.create(kind=last.kind, next_at=1, last_job_id=last.pk)
        with CaptureQueriesContext(connection) as queries:
            assert admin_client.get(ROOT + address).status_code == 200
        return len(queries)

    assert count_after_adding(range(1)) == count_after_adding(range(1, 5))


@pytest.mark.urls(__name__)
def test_every_page_works_on_a_custom_site_under_a_prefix(admin_client):
    stuck, kept = rows.one_of_each()["failed"], result()
    index = admin_client.get("/back/office/").content.decode()
    for address in [*LISTS, "flag/"]:
        assert f"/back/office/porch/{address}" in index
    for address in [*LISTS, f"job/{stuck.pk}/change/", f"keptresult/{kept.pk}/change/"]:
        response = admin_client.get(f"/back/office/porch/{address}")
        assert response.status_code == 200
        assert '"/admin/' not in response.content.decode()
    answer = admin_client.post(f"/back/office/porch/job/{stuck.pk}/change/", {"action": "retry"})
    assert answer.url == "/back/office/porch/job/"


@pytest.mark.skipif(django.VERSION < (6, 1), reason="The admin has nonces from Django 6.1.")
def test_under_a_policy_of_nonces_each_asset_has_one_and_no_text_does(settings, read):
    settings.MIDDLEWARE = [
        "django.middleware.csp.ContentSecurityPolicyMiddleware",
        *settings.MIDDLEWARE,
    ]
    settings.TEMPLATES = templates = deepcopy(settings.TEMPLATES)
    templates[0]["OPTIONS"]["context_processors"].append("django.template.context_processors.csp")
    for address in [*LISTS, f"job/{rows.failed().pk}/change/", f"keptresult/{result().pk}/change/"]:
        page = read(address)
        assert all('nonce="' in tag for tag in re.findall(r"<(?:script|link)[^>]*>", page)), address
        assert "nonce" not in re.sub(r"<[^>]*>", "", page), address


def test_localised_numbers_stay_out_of_markup(read, settings):
    settings.USE_THOUSAND_SEPARATOR, settings.LANGUAGE_CODE = True, "de"
    busy = rows.running(rows.runner(), id=1234567, progress=(1000, 2000))
    assert 'value="1000" max="2000"' in read(f"job/{busy.pk}/change/")
    assert "job/1234567/change/" in read("job/")
