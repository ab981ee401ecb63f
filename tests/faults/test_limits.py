import os
import random
import signal
import time
from itertools import pairwise

import pytest
from django.db import connection

from porch_django.db import dialects
from porch_django.jobs import Rate, enqueue, job
from porch_django.models import Heartbeat, Job, Limit
from porch_django.queue import limits
from porch_django.queue.definitions import registry
from porch_django.queue.lanes.large_payloads import Allowance
from tests.faults.site import NEVER, add, drained, let_pass, numbered
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def test_the_slot_of_a_runner_that_dies_comes_free(site):
    add("hold_a_slot", ["holder"], key="k")
    runner = site.runner(LEASE=NEVER)
    site.started("holder")
    add("hold_a_slot", ["next"], key="k")
    wait_for(Job.objects.filter(state="waiting", limit_id__gt=0).exists)
    runner.kill()
    site.open("holder")
    site.open("next")
    site.runner(LEASE=NEVER)
    drained()
    assert sorted(site.values("end")) == ["holder", "next"]


def test_four_runners_under_kills_exceed_no_limit_and_leak_no_slot(site):
    choose, killed = random.Random(2), set()
    site.runner("--processes", 4)
    wait_for(lambda: Heartbeat.objects.count() == 4)
    names = []
    for batch in range(8):
        names += numbered(8, f"paced {batch} ")
        add("ten_a_half_second", names[-8:])
        for key in "ab":
            names += numbered(15, f"{key} {batch} ")
            add("two_at_once", names[-15:], key=key)
        site.started(f"a {batch} {choose.randrange(8)}")
        victim = wait_for(lambda: [p for _, p in site.events("slot") if p not in killed])[-1]
        os.kill(victim, signal.SIGKILL)
        killed.add(victim)
    drained()
    assert set(site.values("start")) == set(names)
    assert site.events("excess") == []
    assert set(site.values("slot")) == {0, 1}
    starts = sorted(site.values("paced"))
    assert min(later - first for first, later in zip(starts, starts[10:], strict=False)) >= 0.5

    # Were a slot leaked, one job at a time would get through, and the second slot stay unused.
    before = len(site.events("slot"))
    add("two_at_once", numbered(30, "after"), key="a")
    drained()
    assert set(site.values("slot")[before:]) == {0, 1}


def test_a_suspect_that_waited_to_run_alone_still_keeps_to_its_rate(site):
    add("hold", ["in the way"])
    site.runner(POLL_INTERVAL=0.1)
    site.started("in the way")
    site.runner("--queues", "other")
    wait_for(lambda: Heartbeat.objects.count() == 2)
    Job.objects.create(kind="one_a_half_second", payload='{"name": "suspect"}', crashes=2)
    wait_for(Job.objects.filter(crashes=2, state="running").exists)
    for name in numbered(4):
        enqueue("one_a_half_second", {"name": name}, queue="other")
    site.started("0")
    site.open("in the way")
    drained()
    starts = sorted(site.values("paced"))
    assert len(starts) == 5
    assert min(later - first for first, later in pairwise(starts)) >= 0.5


def test_the_extra_time_that_a_slow_database_gets_to_start_a_job_puts_off_the_next(db):
    @job("hourly", rate=Rate(1, per=3600, key="{name}"))
    def hourly(name):
        pass

    def slowly(execute, sql, *rest):
        let_pass(1.2 if "'running'" in sql and sql.startswith("UPDATE") else 0)
        return execute(sql, *rest)

    database = dialects.current()
    admission = limits.Admission(1, registry.get("hourly"))
    lane, allowance = ("default", "hourly"), Allowance(1000)
    hourly.enqueue("slow")
    with connection.execute_wrapper(slowly):
        admission.claim(database, lane, 1, allowance)
    hourly.enqueue("next")
    [claim], _ = admission.claim(database, lane, 1, allowance)
    now = database.now()
    latest_start = now + (claim.reservation.expires - time.monotonic()) * 1000
    assert Limit.objects.latest("next_start").next_start - latest_start > 3600_000 - 100


def test_a_hundred_thousand_held_jobs_cost_other_keys_and_an_idle_runner_few_queries(site):
    add("hold_a_slot", ["holder", *numbered(100_000)], key="crowded")
    site.runner(env={"FAULTS_QUERIES": 1}, POLL_INTERVAL=NEVER, LEASE=NEVER)
    site.started("holder")
    last = Job.objects.filter(pk=Job.objects.latest("pk").pk)
    wait_for(last.exclude(limit_id=0).exists, 120, "the last job to be held")
    assert not Job.objects.filter(state="waiting", limit_id=0).exists()

    def queries_until(condition):
        before = len(site.events("query"))
        condition()
        return len(site.events("query")) - before

    def next_review():
        reviews = Limit.objects.values_list("review_at", flat=True)
        wait_for(reviews.filter(review_at__gt=reviews.get()).exists)

    def run_another_key():
        add("hold_a_slot", ["other"], key="quiet")
        site.started("other")

    next_review()
    assert queries_until(next_review) < 50
    assert queries_until(run_another_key) < 50
    site.open("holder")
    site.started("0")
    assert site.values("start") == ["holder", "other", "0"]


def test_a_new_runner_does_not_wait_for_a_turn_that_a_slower_rate_set(site):
    add("ten_a_half_second", ["first"])
    assert site.runner("--once").wait() == 0
    assert Limit.objects.update(next_start=dialects.current().now() + 86_400_000) == 1
    add("ten_a_half_second", ["second"])
    site.runner(POLL_INTERVAL=0.1)
    site.started("second")


def test_once_runs_the_jobs_that_wait_for_a_slot(site):
    add("two_at_once", names := numbered(9), key="a")
    assert site.runner("--once").wait() == 0
    assert sorted(site.values("start")) == names
