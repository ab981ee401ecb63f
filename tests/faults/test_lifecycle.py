"""Freezes, kills, cancels and restores that come at an awkward moment of a job's life."""

import os
import signal
from datetime import UTC, datetime

import pytest

from porch_django.jobs import enqueue, job
from porch_django.models import Job, Limit, Schedule
from porch_django.support import clock
from tests.faults.site import NEVER, add, beating, drained, freeze, notes, numbered
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

MINUTE = 60_000


def test_a_runner_that_wakes_with_a_lost_claim_merges_no_duplicate_into_it(site):
    merged = job("merged", unique="{key}")(lambda key: None)  # The runners have their own.
    merged.enqueue(key="k")
    frozen = site.runner(env={"FAULTS_MERGE_AT_GATE": 1}, LEASE=1.5)
    site.started("merge")
    freeze(frozen)
    heir = site.runner(LEASE=1.5)
    drained()
    assert heir.stop() == 0
    merged.enqueue(key="k")
    site.open("merge")
    frozen.signal(signal.SIGCONT)
    drained()
    assert notes() == {"merged k": 2}


def test_a_job_that_two_kills_made_a_suspect_is_cleared_when_it_snoozes(site):
    add("snooze_at_gate", ["poll"])
    site.plain_runner(LEASE=NEVER)
    for times in (1, 2):
        os.kill(site.started("poll", times), signal.SIGKILL)
    site.started("poll", 3)
    assert Job.objects.get().crashes == 2
    site.open("poll")
    assert wait_for(Job.objects.filter(state="waiting").first).crashes == 0


def test_a_job_that_is_cancelled_just_before_it_raises_announces_a_final_failure(site):
    ref = enqueue("raise_at_gate", {"name": "late"})
    runner = site.plain_runner(env={"FAULTS_FINALITY": 1})
    site.started("late")
    assert site.manage("porch", "cancel", ref.id).wait() == 0
    site.open("late")
    wait_for(Job.objects.filter(state="failed").exists)
    assert runner.stop() == 0
    assert site.values("final") == [True]


def test_jobs_that_a_limit_held_run_after_a_dump_of_the_jobs_alone_is_loaded(site):
    add("hold_a_slot", names := numbered(3), key="k")
    runner = site.runner(SHUTDOWN_GRACE=0)
    wait_for(lambda: Job.objects.filter(state="waiting", limit_id__gt=0).count() == 2)
    dump = site.folder / "jobs.json"
    assert site.manage("dumpdata", "porch.job", "--output", dump).wait() == 0
    assert runner.stop() == 0
    Job.objects.all().delete()
    Limit.objects.all().delete()
    assert site.manage("loaddata", dump).wait() == 0
    assert Job.objects.filter(state="waiting", limit_id__gt=0).count() == 2
    for name in names:
        site.open(name)
    site.plain_runner(POLL_INTERVAL=0.1, LEASE=3)
    drained()
    assert sorted(site.values("end")) == names


def test_a_flush_under_a_runner_skips_no_tick(site):
    site.set_clock(start := clock.to_stamp(datetime(2031, 1, 1, 12, tzinfo=UTC)))
    site.runner(env={"FAULTS_CRON": 1}, POLL_INTERVAL=0.05)
    wait_for(lambda: Schedule.objects.count() == 2)
    Schedule.objects.all().delete()
    site.set_clock(start + 31 * MINUTE)
    wait_for(lambda: notes()["hourly 01 12h"])


def test_a_schedule_that_was_gone_for_months_waits_for_its_next_tick(site):
    site.set_clock(start := clock.to_stamp(datetime(2031, 1, 1, 12, tzinfo=UTC)))
    assert site.runner("--once", env={"FAULTS_CRON": 1}).wait() == 0
    assert Schedule.objects.count() == 2
    site.set_clock(later := start + 90 * 24 * 60 * MINUTE)
    without = site.runner()
    wait_for(lambda: not Schedule.objects.filter(retired_at=None).exists())
    assert without.stop() == 0
    assert site.runner("--once", env={"FAULTS_CRON": 1}).wait() == 0
    assert not notes()
    assert Schedule.objects.get(kind="hourly").next_at == later + 30 * MINUTE


@pytest.mark.posix
def test_a_frozen_runner_holds_up_no_enqueue_whatever_the_default_socket_timeout(site):
    beating(runner := site.runner())
    freeze(runner)
    code = (
        "import socket; socket.setdefaulttimeout(3600); "
        "from porch_django.wake import sockets; [sockets.send('default') for _ in range(2000)]; "
        "from porch_django.jobs import enqueue; enqueue('write', {'name': 'last'})"
    )
    assert site.manage("shell", "-v0", "-c", code).wait() == 0
    runner.signal(signal.SIGCONT)
    wait_for(lambda: notes() == {"last": 1})
