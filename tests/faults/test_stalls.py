"""`porch health` in one process, about a runner in another that beats and starts nothing."""

import pytest
from django.db import transaction

from porch_django.models import Heartbeat, Job
from tests.faults.site import add, drained, let_pass, numbered, only_on
from tests.runner.helpers import refusing
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

# The lease stays long, so that only the stall can be what fails the probe.
SOON = {"STUCK_AFTER": 1, "POLL_INTERVAL": 0.1}


def health(site):
    probe = site.manage("porch", "health", "--local")
    return probe.wait(), probe.log


def assert_stalls(site, stall):
    wait_for(Heartbeat.objects.filter(stall=stall).exists, what=f"the stall {stall}")
    status, log = health(site)
    assert status == 1
    assert "is stalled" in log
    return log


def assert_recovers(site):
    wait_for(lambda: not Job.objects.exclude(state="failed").exists(), what="the jobs to end")
    wait_for(lambda: health(site)[0] == 0, what="the probe to pass")


def test_health_fails_while_every_thread_is_past_its_timeout(site):
    add("ignore_timeout", numbered(4))
    runner = site.runner()
    assert "ignore_timeout #" in assert_stalls(site, "timeouts")
    site.open(runner.pid)
    assert_recovers(site)


def test_health_fails_while_the_database_refuses_every_claim(site):
    add("mark", ["refused"])
    with refusing("UPDATE", "wf_jobs", "NEW.state = 'running'"):
        site.plain_runner(**SOON)
        assert "not this one" in assert_stalls(site, "unclaimed")
    assert_recovers(site)


@only_on("postgresql", "mysql")
def test_health_fails_while_a_transaction_has_every_due_job_locked(site):
    add("mark", ["locked"])
    with transaction.atomic():
        Job.objects.select_for_update().get()
        site.plain_runner(**SOON)
        assert_stalls(site, "unclaimed")
    assert_recovers(site)


def test_health_fails_while_async_jobs_wait_for_a_blocked_event_loop(site):
    add("block_the_event_loop", numbered(2))
    site.plain_runner(**SOON)
    assert_stalls(site, "event_loop")
    site.open("loop")
    assert_recovers(site)


def test_health_passes_while_every_thread_has_a_long_job(site):
    add("hold", numbered(2))
    runner = site.plain_runner("--threads", 1, STUCK_AFTER=2)
    child = site.started("0")
    let_pass(2.5)
    assert health(site)[0] == 0
    assert "stalled" not in runner.log
    site.open(child)
    drained()
