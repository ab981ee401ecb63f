import re

import pytest

from porch_django.jobs import job
from porch_django.models import Heartbeat, Resumption
from porch_django.monitoring import counts
from porch_django.monitoring.diagnosis import Status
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


def test_a_missing_runner_comes_before_any_stuck_job(read):
    rows.failed()
    rows.runner(stopping=True)
    assert (page := read("overview/")).index("No runner is live") < page.index("1 job is stuck")


def test_the_longest_wait_counts_jobs_that_a_limit_holds(read):
    rows.waiting()
    rows.waiting(limit_id=7, due_at=rows.now() - 9 * rows.MINUTE)
    assert '"Longest wait">9 min<' in read("overview/")


def test_a_resumed_queue_gets_time_to_catch_up(admin_client, read):
    rows.runner()
    rows.waiting(queue="Mail", due_at=1)
    for action in ("pause", "resume"):
        admin_client.post(ROOT + "overview/", {"action": action, "queue": "mail"})
    assert "Nothing is stuck" in (page := read("overview/"))
    assert "Just resumed" in page
    Resumption.objects.update(resumed_at=rows.now() - 6 * rows.MINUTE)
    admin_client.post(ROOT + "overview/", {"action": "resume", "queue": "mail"})
    assert "Add threads" in read("overview/")


@pytest.mark.parametrize("page", ["overview/", "job/"])
def test_threads_are_not_advised_for_runners_that_are_new_or_stalled(read, page):
    rows.runner()
    rows.waiting(due_at=1)
    Heartbeat.objects.update(started_at=rows.now())
    assert "only just started" in read(page)
    Heartbeat.objects.update(stall="loop")
    assert "See to that first" in read(page)


@pytest.mark.parametrize("action", ["run_now", "retry"])
def test_no_action_resets_the_wait_of_a_job_that_is_due(admin_client, read, action):
    rows.runner()
    long_ago = rows.now() - 9 * rows.MINUTE
    jobs = rows.waiting(due_at=long_ago), rows.waiting(due_at=1, not_before=long_ago)
    others = rows.failed(due_at=1), rows.waiting(due_at=1, not_before=2**60)
    chosen = [one.pk for one in (*jobs, *others)]
    admin_client.post(ROOT + "job/", {"action": action, "_selected_action": chosen})
    assert counts.take().stuck[Status.OVERDUE].total() == 2
    assert '"Longest wait">9 min<' in read("overview/")
