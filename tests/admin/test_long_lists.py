"""What the pages leave unread to open quickly, and how they say so."""

import re

import pytest
from django.db import connection

from porch_django.admin import filters, paging
from porch_django.db import mysql
from porch_django.models import Job
from porch_django.monitoring import counts
from tests.admin import rows


def add(count, **columns):
    """The ids of so many new jobs, newest first."""
    columns = {"kind": "mail", "payload": "{}", **columns}
    Job.objects.bulk_create(Job(**columns) for _ in range(count))
    return list(Job.objects.order_by("-pk").values_list("pk", flat=True)[:count])


def total(page):
    return re.search(r"^(\S+) jobs?$", page, re.MULTILINE)[1]


@pytest.fixture(params=[70, 1000], ids="walk of {}".format)
def short_limits(request, monkeypatch):
    monkeypatch.setattr(paging, "WALKED_ROWS", request.param)
    monkeypatch.setattr(paging, "COUNTED_ROWS", 100)


@pytest.mark.parametrize("query", [{"state": "failed"}, {"kind": "OLD"}, {"q": "old"}], ids=str)
def test_each_page_holds_its_jobs_and_the_count_runs_ahead(short_limits, read, query):
    ids = add(230, kind="old", state="failed")
    add(10)
    for number, count in enumerate(["100+", "200+", "200+", "230", "230"], 1):
        page = read("job/", **query, p=number)
        shown = [int(pk) for pk in re.findall(r"job/(\d+)/change/", page)]
        assert shown == ids[number * 50 - 50 : number * 50]
        assert total(page) == count
        assert ("Count them all" in page) == count.endswith("+")
        assert bool(re.search(r"…\s*(</li>|</ul>|\s)*\S+ jobs", page)) == count.endswith("+")
    assert total(read("job/", **query, depth="count")) == "230"


@pytest.mark.parametrize(("count", "shown"), [(1, "1"), (50, "50"), (100, "100"), (101, "100+")])
@pytest.mark.parametrize("query", [{}, {"queue": "default"}], ids=str)
def test_a_count_has_a_plus_only_when_there_are_more(short_limits, read, query, count, shown):
    add(count)
    assert total(read("job/", **query)) == shown


@pytest.mark.parametrize("query", [{}, {"kind": "mail"}], ids=str)
def test_a_page_that_is_out_of_range_shows_the_nearest(listed, query):
    ids = add(60)
    for number in (3, 10**30):
        assert listed(**query, p=number) == set(ids[50:])
    assert listed(**query, p=-1) == set(ids[:50])


def test_a_list_that_shrinks_between_its_queries_still_opens(listed, monkeypatch):
    ids, page_of = add(160), paging.page_of

    def draining(*arguments):
        Job.objects.filter(pk__in=[ids.pop() for _ in range(min(50, len(ids) - 10))]).delete()
        return page_of(*arguments)

    monkeypatch.setattr(paging, "page_of", draining)
    assert listed(p=4) == set(ids)


def test_select_all_goes_past_the_count(admin_client, read, monkeypatch, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    monkeypatch.setattr(paging, "COUNTED_ROWS", 1000)
    ids = add(1030, state="failed")
    page = read("job/")
    assert "Select all 1,000+ jobs" in page
    assert "All 1,000+ selected" in page
    form = {"action": "retry", "select_across": 1, "_selected_action": ids[0]}
    answer = admin_client.post("/admin/porch/job/", form, follow=True)
    assert "Retried 1,030 jobs." in answer.content.decode()


def test_a_full_count_does_not_widen_a_search(read, monkeypatch):
    monkeypatch.setattr(filters, "SEARCHED_ROWS", 3)
    add(5)
    assert total(read("job/", q="mail", depth="count")) == "3"
    assert total(read("job/", q="mail", depth="all")) == "5"


def test_a_large_discard_spares_what_a_search_reaches_only_later(admin_client, monkeypatch):
    monkeypatch.setattr(filters, "SEARCHED_ROWS", 3)
    ids = add(5, state="failed")
    form = {"action": "discard", "select_across": 1, "_selected_action": ids[0]}
    question = admin_client.post("/admin/porch/job/?q=mail", form)
    assert question.context["count"] == 3
    Job.objects.filter(pk=ids[0]).delete()
    admin_client.post("/admin/porch/job/?q=mail", dict(question.context["fields"]))
    assert set(Job.objects.values_list("pk", flat=True)) == set(ids[3:])


@pytest.mark.parametrize("few", [1, 100])
def test_a_name_filter_finds_every_spelling(listed, monkeypatch, few):
    monkeypatch.setattr(mysql, "_FEW_JOBS", few)
    wanted = {rows.waiting("Mail", queue="A").pk, rows.failed("mail", queue="b").pk}
    other = rows.waiting("other", queue="a").pk
    assert listed(kind="MAIL") == wanted
    assert listed(queue="a") == {min(wanted), other}
    assert listed(queue="a", kind="MAIL") == {min(wanted)}
    assert listed(kind="MAIL", state="failed") == {max(wanted)}
    assert listed(queue="á") == listed(kind="máil") == set()


def test_only_mysql_has_an_index_of_names(db):
    with connection.cursor() as cursor:
        indexes = connection.introspection.get_constraints(cursor, Job._meta.db_table)
    assert ("wf_jobs_names" in indexes) == (connection.vendor == "mysql")


@pytest.mark.parametrize(
    ("label", "columns"),
    [
        ("Due", {}),
        ("Scheduled", {"not_before": 2**60}),
        ("Held by a limit", {"limit_id": 7}),
        ("Failed", {"state": "failed"}),
    ],
)
def test_the_overview_opens_without_its_large_counts_and_claims_nothing_about_them(
    admin_client, read, monkeypatch, label, columns
):
    monkeypatch.setattr(counts, "QUICKLY_COUNTED", 6)
    rows.runner()
    add(6, **columns)
    assert "not counted yet" not in read("overview/")
    add(1, **columns)
    page = read("overview/")
    assert f"{label}: over 6." in page
    assert "Nothing is stuck" not in page
    assert f'data-label="{label}"><span class="quiet">…' in page
    refreshed = admin_client.get("/admin/porch/overview/", headers={"Porch-Refresh": "1"})
    for page in (refreshed.content.decode(), read("overview/", depth="count")):
        assert "not counted yet" not in page
        assert re.search(f'data-label="{label}"><a [^>]*>7<', page)


def test_the_causes_that_were_counted_show_beside_those_that_were_not(read, monkeypatch):
    monkeypatch.setattr(counts, "QUICKLY_COUNTED", 2)
    add(3, not_before=2**60)
    rows.failed("ship")
    page = read("overview/")
    assert "Scheduled: over 2." in page
    assert "Retry: ship, default" in page


def test_queues_that_were_not_counted_are_not_called_empty(read, monkeypatch):
    monkeypatch.setattr(counts, "QUICKLY_COUNTED", 2)
    monkeypatch.setattr(counts, "known_queues", set)
    assert "No queue has jobs" in read("overview/")
    add(3)
    assert "No queue has jobs" not in read("overview/")
