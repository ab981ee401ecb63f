"""What holds for every page."""

import json
import re
from copy import deepcopy

import django
import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import path

import porch_django.admin
from porch_django.models import Pause, Schedule
from porch_django.queue.codec import payloads
from tests.admin import rows
from tests.admin.rows import result, rollup

ROOT = "/admin/porch/"
LISTS = ["overview/", "job/", "schedule/", "keptresult/"]

own_site = admin.AdminSite(name="ops")
porch_django.admin.register(own_site)
urlpatterns = [path("admin/", admin.site.urls), path("back/office/", own_site.urls)]


def test_empty_pages_say_what_would_fill_them(read):
    assert "No runner is live" in read("overview/")
    assert "No job is waiting" in read("job/")
    assert "keep=True" in read("keptresult/")


@pytest.mark.parametrize("address", ["job/404/change/", "job/x/change/", "keptresult/404/change/"])
def test_a_row_that_is_gone_leads_back_to_the_list(admin_client, address):
    page = admin_client.get(ROOT + address, follow=True).content.decode()
    assert "is gone" in page or "no longer kept" in page


def test_html_in_stored_text_is_shown_as_text(admin_client, read):
    html = "<img src=x onerror=\"a('b')\">"
    stored = {"payload": json.dumps({html: html}), "errors": rows.errors(html, html)}
    broken = rows.failed(html, queue=html, **stored)
    busy = rows.running(rows.runner(host=html, kinds={html: None}, queues=[html]), html)
    invalid = rows.waiting(payload=html)
    kept = result(kind=html, queue=html, value=json.dumps(html), note=html, **stored)
    rollup(html)
    Schedule.objects.create(name=html, kind=html, cron=html, tz=html, next_at=1)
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
            Schedule.objects.create(name=last.kind, kind=last.kind, next_at=1, last_job_id=last.pk)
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
