import os
import signal
from collections import Counter

import pytest

from porch_django.models import Heartbeat, Job
from porch_django.queue import failures
from tests.faults.site import NEVER, add, beating, drained, let_pass, notes, numbered
from tests.processes import is_running
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def pids(count, without=None):
    beats = Heartbeat.objects.exclude(pid=without).values_list("pid", flat=True)
    return wait_for(lambda: len(found := list(beats.all())) == count and found, what="children")


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_child_that_ends_is_replaced(site, name):
    site.runner("--processes", 2)
    ended, spared = pids(2)
    os.kill(ended, signal.Signals[name])
    assert spared in pids(2, without=ended)


def test_a_child_is_recycled_after_max_jobs(site):
    add("mark", names := numbered(35))
    site.runner("--processes", 2, "--max-jobs", 5)
    drained()
    assert Counter(site.values("start")) == Counter(names)
    assert max(Counter(pid for _, pid in site.events("start")).values()) == 5


def test_with_no_flags_work_goes_on_after_every_thread_ignores_its_timeout(site):
    add("ignore_timeout", numbered(4))
    site.plain_runner()
    stuck = site.started("0")
    wait_for(lambda: Job.objects.filter(state="failed").count() == 4)
    for job in Job.objects.all():
        assert (job.attempts, job.crashes) == (1, 0)
        assert "past its timeout" in failures.load(job.errors)[-1].message
    add("mark", ["next"])
    assert site.started("next") != stuck
    assert not is_running(stuck)


def test_a_process_that_lets_no_other_thread_run_ends_before_another_host_takes_over(site):
    add("seize_a_slot", ["greedy"])
    supervisor = site.plain_runner(host="a", LEASE=3)
    stuck = site.started("greedy")
    beating(site.runner(host="b", LEASE=3))
    site.open("greedy")
    wait_for(Job.objects.filter(crashes=1).exists)
    assert not is_running(stuck)
    supervisor.wait_for_log("stood still")
    assert "in seize_interpreter" in supervisor.log


def test_a_paused_child_is_replaced(site):
    site.plain_runner(LEASE=2)
    [paused] = pids(1)
    os.kill(paused, signal.SIGSTOP)
    pids(1, without=paused)
    assert not is_running(paused)


def test_a_child_that_was_paused_with_its_supervisor_is_left_alone(site):
    supervisor = site.plain_runner(LEASE=3)
    [child] = pids(1)
    supervisor.signal(signal.SIGSTOP)
    os.kill(child, signal.SIGSTOP)
    let_pass(2)
    supervisor.signal(signal.SIGCONT)
    os.kill(child, signal.SIGCONT)
    add("mark", ["after"])
    assert site.started("after") == child


def test_a_process_that_stands_still_as_its_runner_starts_is_replaced(site):
    supervisor = site.runner(
        "--processes", 1, env={"FAULTS_ENDLESS_START": "1"}, LEASE=1, SHUTDOWN_GRACE=0
    )
    supervisor.wait_for_log("stood still")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_whole_group_counts_once(site, number):
    supervisor = site.runner("--processes", 2, SHUTDOWN_GRACE=NEVER)
    children = pids(2)
    add("hold", ["long"])
    busy = site.started("long")
    supervisor.signal_group(number)
    wait_for(lambda: list(filter(is_running, children)) == [busy], what="the idle child to end")
    wait_for(Heartbeat.objects.filter(pid=busy, stopping=True).exists)
    site.open("long")
    assert supervisor.wait() == 0
    assert site.events("end") == [("long", busy)]
    assert not Job.objects.exists()
    assert supervisor.log.count("Runner started") == 2


def test_a_child_that_cannot_answer_a_signal_is_killed_after_the_grace(site):
    supervisor = site.runner("--processes", 1, SHUTDOWN_GRACE=0)
    [child] = pids(1)
    os.kill(child, signal.SIGSTOP)
    assert supervisor.stop() == 0
    assert not is_running(child)


def test_once_with_processes_runs_what_is_due_and_exits(site):
    add("write", names := numbered(200))
    assert site.runner("--once", "--processes", 2).wait() == 0
    assert notes() == Counter(names)


def test_once_replaces_a_child_that_ends_before_the_work_does(site):
    add("ignore_timeout", ["deaf"])
    add("write", names := numbered(7))
    runner = site.runner("--once", "--processes", 1, "--threads", 1, "--max-jobs", 5)
    assert runner.wait() == 0
    assert notes() == Counter(names)
    assert "died" not in runner.log
