"""What a job starts ends with its runner, and a stop that reaches it costs the job nothing."""

import os
import signal

import pytest

from porch_django.models import Job
from tests.app.models import Note
from tests.faults.site import NEVER, add, drained, notes, numbered, only_on
from tests.processes import descendants, is_running
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def charges(**which):
    return set(Job.objects.filter(**which).values_list("state", "attempts", "crashes"))


def sleepers(site, count):
    """The pid of each, and the pid of its runner."""
    return wait_for(lambda: len(found := site.events("sleeper")) >= count and found)


def test_with_no_flags_a_job_past_its_timeout_ends_with_its_subprocess_and_alone_pays(site):
    add("sleeper_past_timeout", ["deaf"])
    add("hold", ["neighbour"])
    site.plain_runner(SHUTDOWN_GRACE=0.1)
    wait_for(Job.objects.filter(state="failed", attempts=2).exists)
    assert site.values("overlap") == [False, False]
    site.started("neighbour", 2)
    wait_for(lambda: not any(map(is_running, site.values("sleeper"))))
    assert Job.objects.values_list("attempts", "crashes").get(kind="hold") == (0, 0)


@pytest.mark.parametrize("killed", ["supervisor", "child", "both"])
def test_a_kill_loses_nothing_and_leaves_no_process(site, killed):
    add("sleeper", ["one"])
    add("hold_atomically", ["two"])
    supervisor = site.plain_runner(LEASE=NEVER, SHUTDOWN_GRACE=NEVER)
    [(sleeper, child)] = sleepers(site, 1)
    site.started("two")
    family = descendants(supervisor.pid)
    assert {sleeper, child} < set(family)
    if killed == "both":  # Neither gets to act on the other's death.
        supervisor.signal(signal.SIGSTOP)
    if killed != "supervisor":
        os.kill(child, signal.SIGKILL)
    if killed != "child":
        supervisor.kill()
    wait_for(lambda: not any(map(is_running, family)), what="every process to end")
    if killed != "child":
        site.plain_runner(LEASE=NEVER)
    site.open("two")
    [_, (_, heir)] = sleepers(site, 2)
    wait_for(lambda: Job.objects.count() == 1)
    assert notes() == {str(heir): 1}
    assert charges() == {("running", 0, int(killed != "supervisor"))}


def test_a_child_that_stands_still_ends_with_a_killed_supervisor(site):
    add("seize_interpreter", ["greedy"])
    site.open("greedy")
    supervisor = site.plain_runner(LEASE=NEVER)
    wait_for(lambda: site.events("seized"))
    family = descendants(supervisor.pid)
    supervisor.kill()
    wait_for(lambda: not any(map(is_running, family)), what="every process to end")


def test_a_fork_does_not_keep_a_killed_runners_transaction_open(site):
    Note.objects.create(text="row")
    add("pool_in_transaction", ["row"])
    runner = site.runner()
    [fork] = wait_for(lambda: site.values("forked"))
    runner.kill()
    site.open("row")
    heir = site.runner()
    drained(20)
    assert notes() == {str(heir.pid): 1}
    assert is_running(fork)


@only_on("postgresql", "mysql")
def test_a_fork_queries_on_a_connection_of_its_own(site):
    add("query_in_fork", ["uncommitted"])
    site.runner()
    drained(20)
    assert site.values("counted") == [0]
    assert notes() == {"uncommitted": 1}


@pytest.mark.parametrize(
    ("kind", "args"),
    [("sleeper", []), ("sleeper", ["--processes", 0]), ("async_sleeper", ["--async-jobs", 4])],
)
@pytest.mark.once
def test_a_signal_to_every_process_spends_no_attempt(site, kind, args):
    add(kind, numbered(4))
    runner = site.plain_runner(*args, SHUTDOWN_GRACE=NEVER)
    sleepers(site, 4)
    for pid in [runner.pid, *descendants(runner.pid)]:  # As systemd does.
        os.kill(pid, signal.SIGTERM)
    assert runner.wait() == 0
    assert charges() == {("waiting", 0, 0)}


@pytest.mark.once
def test_the_signal_may_reach_the_subprocess_first(site):
    add("sleeper", ["one"], checked=True)
    runner = site.plain_runner()
    [(sleeper, _)] = sleepers(site, 1)
    os.kill(sleeper, signal.SIGTERM)
    wait_for(lambda: not is_running(sleeper))
    assert runner.stop() == 0
    assert charges() == {("waiting", 0, 0)}


@pytest.mark.once
def test_a_subprocess_that_is_ended_with_no_stop_fails_its_job(site):
    add("sleeper", ["one"], checked=True)
    site.runner()
    os.kill(sleepers(site, 1)[0][0], signal.SIGTERM)
    wait_for(lambda: charges() == {("failed", 1, 0)})


@pytest.mark.once
def test_ctrl_c_spares_subprocesses_so_a_failure_after_it_counts(site):
    add("sleeper", ["spared"])
    add("fail_at_gate", ["faulty"])
    runner = site.plain_runner(SHUTDOWN_GRACE=NEVER)
    [(sleeper, _)] = sleepers(site, 1)
    site.started("faulty")
    runner.signal_group(signal.SIGINT)
    runner.wait_for_log("SIGINT: stopping")
    site.open("faulty")
    wait_for(lambda: charges(kind="fail_at_gate") == {("failed", 1, 0)})
    assert is_running(sleeper)
    runner.signal_group(signal.SIGINT)
    assert runner.wait() == 0
    assert not is_running(sleeper)
