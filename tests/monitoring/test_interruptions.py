"""A job whose runners keep stopping is charged nothing, and shows as stuck."""

import pytest

from porch_django.db import dialects
from porch_django.jobs import job
from porch_django.models import Job
from porch_django.monitoring.diagnosis import Diagnosis, Status, all_jobs
from porch_django.queue.lifecycle import recover
from porch_django.queue.lifecycle.recover import CLEAN, CRASH, Departure
from tests.admin import rows
from tests.queue.helpers import claim

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("departure", "counts"),
    [(Departure(crashed=False), (0, 0, 2)), (CLEAN, (0, 0, None)), (CRASH, (0, 2, None))],
)
def test_only_a_clean_stop_of_a_running_job_is_an_interruption(departure, counts):
    ref = job("work")(lambda: None).enqueue()
    for _ in range(2):
        claim()
        recover.release(dialects.current(), 1, [ref.id], departure)
    assert Job.objects.values_list("attempts", "crashes", "interruptions").get() == counts


def test_it_is_stuck_while_it_runs_and_between_two_runs_but_not_while_it_sleeps():
    live, now = rows.runner(), rows.now()
    stuck = {
        rows.running(live, interruptions=3),
        rows.waiting(not_before=now + 1250, interruptions=3),
    }
    rows.running(live, interruptions=2)
    rows.waiting(not_before=now + 60_000, interruptions=3)
    diagnosis = Diagnosis(now, [live], [])
    assert set(all_jobs().filter(diagnosis.is_stuck())) == stuck
    assert set(all_jobs().filter(diagnosis.conditions()[Status.INTERRUPTED])) == stuck


def test_the_admin_gives_the_cause_and_the_fix(admin_client):
    stuck = rows.running(rows.runner(), interruptions=4)
    overview = admin_client.get("/admin/porch/overview/").text
    assert "Keeps being interrupted" in overview
    assert "in manage.py runjobs" in overview
    listed = admin_client.get("/admin/porch/job/?stuck=interrupted").text
    assert f"/{stuck.pk}/" in listed
    assert "start over 4 times" in listed
