import re

import pytest
from django.db import connection

from porch_django.admin import pagination
from porch_django.models import Job
from tests.admin import rows


@pytest.fixture(autouse=True, params=[10, 1000], ids=["many rows", "few rows"])
def few_rows(request, monkeypatch):
    monkeypatch.setattr(pagination, "FEW_ROWS", request.param)


@pytest.mark.parametrize("query", [{"state": "failed"}, {"kind": "OLD"}, {"q": "old"}], ids=str)
def test_each_page_holds_its_jobs_newest_first_and_counts_them_all(read, query):
    ids = rows.many(170, kind="old", state="failed")
    rows.many(10)
    for number in range(1, 5):
        page = read("job/", **query, p=number)
        shown = [int(pk) for pk in re.findall(r"job/(\d+)/change/", page)]
        assert shown == ids[number * 50 - 50 : number * 50]
        assert re.search(r"^170 jobs$", page, re.MULTILINE)


def test_a_page_that_is_out_of_range_shows_the_nearest(listed, read):
    ids = rows.many(60)
    for number in (3, 10**30):
        assert listed(p=number) == set(ids[50:])
    assert listed(p=-1) == set(ids[:50])
    assert re.search(r'(this-page|aria-current="page)">2<', read("job/", p=3))


def test_a_list_that_empties_between_its_queries_still_opens(listed):
    rows.many(160)

    def drain_before_the_page_is_read(execute, sql, *arguments):
        if sql.startswith("SELECT") and "payload_head" in sql:
            Job.objects.all().delete()
        return execute(sql, *arguments)

    with connection.execute_wrapper(drain_before_the_page_is_read):
        assert listed(p=4) == set()


def test_select_all_takes_every_job_that_matched(admin_client, read):
    ids = rows.many(130, state="failed")
    rows.waiting()
    assert "Select all 130 jobs" in read("job/", state="failed")
    form = {"action": "retry", "select_across": 1, "_selected_action": ids[0]}
    answer = admin_client.post("/admin/porch/job/?state=failed&p=9", form, follow=True)
    assert "Retried 130 jobs." in answer.content.decode()
