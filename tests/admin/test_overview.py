import re

from porch_django.jobs import job
from porch_django.monitoring import counts
from tests.admin import rows
from tests.admin.rows import result, rollup

ROOT = "/admin/porch/"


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


def test_a_queue_that_is_empty_for_now_can_still_be_paused(read):
    job("resize", queue="Images")(lambda: None)
    result(kind="task:shop.email", queue="mail")
    assert {"images", "mail"} <= set(re.findall(r'"Pause: (\w+)"', read("overview/")))


def test_many_scheduled_jobs_are_counted_by_the_first_refresh(admin_client, read, monkeypatch):
    monkeypatch.setattr(counts, "MANY_SCHEDULED", 6)
    rows.failed()
    rows.many(6, not_before=2**60)
    assert 'state=scheduled">6<' in read("overview/")
    rows.many(1, not_before=2**60)
    assert 'state=scheduled">…<' in (page := read("overview/"))
    assert "1 job is stuck." in page
    refreshed = admin_client.get(ROOT + "overview/", headers={"Porch-Refresh": "1"})
    assert 'state=scheduled">7<' in refreshed.content.decode()


def test_queues_that_were_not_counted_are_not_called_empty(read, monkeypatch):
    monkeypatch.setattr(counts, "MANY_SCHEDULED", 2)
    monkeypatch.setattr(counts, "known_queues", set)
    assert "No queue has jobs" in read("overview/")
    rows.many(3, not_before=2**60)
    assert "No queue has jobs" not in read("overview/")
