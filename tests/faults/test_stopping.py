import signal

import pytest

from porch_django.models import Heartbeat, Job
from tests.faults.site import NEVER, add, drained, notes, numbered


def charges():
    return set(Job.objects.values_list("state", "attempts", "crashes"))


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
@pytest.mark.posix
def test_a_stopping_runner_finishes_what_runs_and_hands_back_the_rest(site, number):
    # The quick ones teach the runner to claim ahead of its one thread.
    for name in numbered(30, "quick"):
        site.open(name)
    add("hold", [*numbered(30, "quick"), "running", *numbered(50)])
    runner = site.runner("--threads", 1, SHUTDOWN_GRACE=NEVER)
    site.started("running")
    runner.signal(number)
    runner.wait_for_log("stopping")
    site.open("running")
    assert runner.wait() == 0
    assert site.values("end")[-1] == site.values("start")[-1] == "running"
    assert Job.objects.count() == 50
    assert charges() == {("waiting", 0, 0)}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hold", "hold_atomically"])
def test_a_job_that_outlasts_the_grace_runs_again_with_nothing_charged(site, kind):
    add(kind, ["long"])
    runner = site.runner(SHUTDOWN_GRACE=0.2)
    site.started("long")
    assert runner.stop() == 0
    assert not notes()
    site.runner(LEASE=NEVER)
    site.started("long", 2)
    assert charges() == {("running", 0, 0)}


@pytest.mark.slow
def test_a_job_that_outlasts_the_grace_is_handed_back_to_other_hosts_too(site):
    add("hold", ["long"])
    runner = site.runner(host="a", SHUTDOWN_GRACE=0)
    site.started("long")
    assert runner.stop() == 0
    assert charges() == {("waiting", 0, 0)}


@pytest.mark.parametrize("args", [[], pytest.param(["--processes", 2], marks=pytest.mark.slow)])
@pytest.mark.posix
def test_a_second_signal_skips_the_wait(site, args):
    add("hold", ["long"])
    runner = site.runner(*args, SHUTDOWN_GRACE=NEVER)
    site.started("long")
    runner.signal(signal.SIGTERM)
    runner.wait_for_log("stopping")
    assert runner.alive
    runner.signal(signal.SIGINT)
    assert runner.wait() == 0
    site.runner(LEASE=NEVER)
    site.started("long", 2)
    assert charges() == {("running", 0, 0)}


@pytest.mark.slow
def test_a_runner_that_stops_cleanly_leaves_no_row_and_no_file(site, run_dir):
    add("write", ["one"])
    runner = site.runner()
    drained()
    assert runner.stop() == 0
    assert not Heartbeat.objects.exists()
    assert [path for path in run_dir.iterdir() if path.suffix in (".lock", ".sock")] == []
