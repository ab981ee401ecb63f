import re

import pytest
from django.contrib.admin.models import CHANGE, DELETION, LogEntry
from django.db import connection
from django.test.utils import CaptureQueriesContext

from porch_django.jobs import Batch, BatchStatus, GiveUp, job
from porch_django.models import Job
from porch_django.testing import drain

pytestmark = pytest.mark.django_db

ROOT = "/admin/porch/batch/"
RETRY, ASK, DISCARD = {"action": "retry"}, {"action": "discard"}, {"action": "discard", "asked": 1}


@pytest.fixture
def part():
    @job("part")
    def part(error="", password=""):
        if error:
            raise GiveUp(error)

    return part


@pytest.fixture
def batch(part):
    """One member has succeeded, two have failed, and one waits."""
    broken = part.prepare("no such album", password="hunter2!")
    jobs = [part.prepare(), broken, broken, part.using(delay=600).prepare()]
    batch = Batch.create("album 7", jobs, on_success=part.prepare())
    drain(raise_errors=False)
    return batch


def page_of(batch):
    return f"{ROOT}{batch.id}/change/"


def text(response):
    assert response.status_code == 200
    return " ".join(re.sub(r"<[^>]*>", " ", response.content.decode()).split())


def test_the_list_shows_progress_and_finds_by_name_id_and_state(admin_client, batch):
    Batch.create("Empty", [])

    def found(**query):
        page = admin_client.get(ROOT, query).content.decode()
        return set(re.findall(r'/change/">([^<]*)', page)) or "Nothing matches" in page

    assert "1 of 4 succeeded 2 failed 1 to go" in text(admin_client.get(ROOT))
    assert found() == found(page="99") == found(page="x") == {"album 7", "Empty"}
    assert found(q=" ALBUM ") == found(q=batch.id.upper()) == found(state="running") == {"album 7"}
    assert found(q="%") is found(q="\0") is found(state="\0") is found(state="failed") is True


def test_an_empty_list_says_what_would_fill_it(read):
    assert "Batch.create()" in read("batch/")


def test_a_batchs_page_explains_its_members_and_leads_to_them(admin_client, batch, part, listed):
    page = text(admin_client.get(page_of(batch)))
    for words in ("1 member has yet to end", "Enqueues part", "GiveUp: no such", "Scheduled"):
        assert words in page
    assert "hunter2" not in page
    members = set(Job.objects.values_list("pk", flat=True))
    part.enqueue()
    assert listed(batch=batch.id) == members
    assert len(listed(batch=batch.id, state="failed")) == 2
    assert listed(batch="0" * 32) == listed(batch="") == set()


def test_retry_takes_only_the_failed_members_and_is_logged(admin_client, batch, part):
    part.enqueue("not a member")
    drain(raise_errors=False)
    assert "Retried 2 failed" in text(admin_client.post(page_of(batch), RETRY, follow=True))
    assert batch.status() == BatchStatus("running", 4, 3, 1, 0, 0)
    assert Job.objects.filter(state="failed").count() == 1
    assert Job.objects.filter(not_before__gt=0, state="waiting").count() == 1
    assert "Nothing changed" in text(admin_client.post(page_of(batch), RETRY, follow=True))
    entry = LogEntry.objects.get()
    assert (entry.get_admin_url(), entry.action_flag) == (page_of(batch), CHANGE)
    assert "Retried 2 failed" in text(admin_client.get(f"{ROOT}{batch.id}/history/"))


def test_discard_asks_first_and_is_logged(admin_client, batch):
    assert "its 3 unfinished members" in text(admin_client.post(page_of(batch), ASK))
    assert Job.objects.count() == 3
    page = text(admin_client.post(page_of(batch), DISCARD, follow=True))
    assert ("Discarded the batch" in page, "Discard batch" in page) == (True, False)
    assert batch.status() == BatchStatus("discarded", 4, 0, 1, 0, 3)
    assert "Nothing changed" in text(admin_client.post(page_of(batch), DISCARD, follow=True))
    assert [*LogEntry.objects.values_list("object_repr", "action_flag")] == [("album 7", DELETION)]


@pytest.mark.parametrize(
    ("permissions", "button", "refused"),
    [
        (["view_batch", "change_job", "delete_job"], [], [RETRY, ASK, DISCARD]),
        (["change_batch"], ["retry"], [ASK, DISCARD, {"action": "other"}, {}]),
        (["view_batch", "delete_batch"], ["discard"], [RETRY]),
    ],
)
def test_each_action_has_its_permission(staff, batch, permissions, button, refused):
    client, before = staff(*permissions), batch.status()
    page = client.get(page_of(batch)).content.decode()
    assert re.findall(r'name="action" value="(\w+)"', page) == button
    assert ("no such album" in page) == ("change_job" in permissions)
    for form in refused:
        for address in (page_of(batch), ROOT, f"{ROOT}{batch.id}/delete/", f"{ROOT}add/"):
            assert client.post(address, {**form, "post": "yes"}).status_code == 403
    assert (batch.status(), LogEntry.objects.count()) == (before, 0)


def test_looking_takes_a_permission(staff, batch):
    client = staff("view_job")
    for address in (ROOT, page_of(batch), f"{ROOT}{batch.id}/history/"):
        assert client.get(address, headers={"Porch-Refresh": "1"}).status_code == 403


@pytest.mark.parametrize("token", ["0" * 32, "x", "%00"])
def test_a_batch_that_is_gone_leads_back_to_the_list(admin_client, token):
    address = f"{ROOT}{token}/change/"
    assert admin_client.get(address, headers={"Porch-Refresh": "1"}).status_code == 404
    assert "no longer kept" in text(admin_client.get(address, follow=True))


def test_html_in_a_name_an_argument_or_an_error_stays_text(admin_client, part):
    html = "<img src=x onerror=\"a('b')\">"
    batch = Batch.create(html, [part.prepare(html)])
    drain(raise_errors=False)
    for response in (
        admin_client.get(ROOT, {"q": html}),
        admin_client.get(page_of(batch)),
        admin_client.post(page_of(batch), ASK),
        admin_client.post(page_of(batch), RETRY, follow=True),
        admin_client.get("/admin/"),
    ):
        assert b"&lt;img src=x" in response.content
        assert b"<img src=x" not in response.content


def test_one_failure_among_many_shows_in_the_bar_in_any_language(read, part, settings):
    settings.USE_THOUSAND_SEPARATOR, settings.LANGUAGE_CODE = True, "de"
    Batch.create("large", [part.prepare()] * 1000)
    first, second = Job.objects.values_list("pk", flat=True)[:2]
    Job.objects.exclude(pk__in=[first, second]).delete()
    Job.objects.filter(pk=first).update(state="failed")
    bar = re.findall(r'porch-part-(\w+)" x="(.*?)" width="(.*?)"', read("batch/"))
    assert bar == [("succeeded", "0.0", "98.04"), ("failed", "98.04", "0.98")]


def test_query_counts_do_not_grow_with_batches_or_members(admin_client, batch, part):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            text(admin_client.get(ROOT))
            text(admin_client.get(page_of(batch)))
        return len(captured)

    before = queries()
    batch.add([part.prepare("broken"), part.using(delay=600).prepare()] * 15)
    for n in range(5):
        Batch.create(f"other {n}", [part.prepare()])
    drain(raise_errors=False)
    assert queries() == before
