import shutil

import pytest
from django.db import transaction

from porch_django.jobs import enqueue
from porch_django.models import Job
from tests.faults.site import NEVER, add, beating, beats_again, drained, notes, numbered, only_on
from tests.waiting import wait_for


def commits_wake_it(site):
    """Several in turn, since the look that a runner takes at boot could find the first."""
    for name in "abcd":
        with transaction.atomic():
            enqueue("write", {"name": name})
        drained(30)
    assert notes() == dict.fromkeys("abcd", 1)


@pytest.mark.posix
def test_a_commit_wakes_a_runner_in_another_process(site):
    beating(site.runner(POLL_INTERVAL=NEVER))
    commits_wake_it(site)


@pytest.mark.posix
def test_the_last_jobs_of_a_stream_run_although_their_pokes_were_dropped(site):
    beating(site.runner(POLL_INTERVAL=NEVER))
    for name in numbered(100):
        enqueue("unknown" if name != "99" else "write", {"name": name})
    wait_for(lambda: notes() == {"99": 1})


@only_on("postgresql")
def test_a_commit_wakes_a_runner_on_another_host(site):
    beating(site.runner(host="other", POLL_INTERVAL=NEVER))
    commits_wake_it(site)


@pytest.mark.slow
def test_a_wiped_run_dir_takes_no_job_from_a_live_runner_and_is_set_up_again(site, run_dir):
    add("hold", ["long"])
    owner = site.runner("--threads", 1, LEASE=3)
    site.started("long")
    other = site.runner(LEASE=3, POLL_INTERVAL=NEVER)
    wait_for(lambda: len(list(run_dir.glob("*.sock"))) == 2)
    shutil.rmtree(run_dir, ignore_errors=True)
    wait_for(lambda: len([*run_dir.glob("*.sock"), *run_dir.glob("*.lock")]) == 4)
    beats_again(other)
    assert site.starts("long") == [owner.pid]
    assert [runner.log.count("RUN_DIR /") for runner in (owner, other)] == [1, 1]
    owner.kill()
    site.started("long", 2)
    assert "which has ended" in other.log
    site.open("long")
    commits_wake_it(site)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["unwritable", "long"])
def test_with_an_unusable_run_dir_the_sweep_and_the_lease_serve(site, fault):
    # Under a file, because permissions don't stop root.
    folder = site.folder / ("journal/run" if fault == "unwritable" else "x" * 200)
    options = {"RUN_DIR": str(folder), "LEASE": 1.5, "POLL_INTERVAL": 0.1}
    first = site.runner(**options)
    beating(first)
    add("hold", ["long"])
    site.started("long")
    first.kill()
    heir = site.runner(**options)
    site.started("long", 2)
    assert Job.objects.get().attempts == 0
    site.open("long")
    commits_wake_it(site)
    assert heir.stop() == 0
    assert heir.log.count("is not fully usable") == 1
    assert "Traceback" not in heir.log
