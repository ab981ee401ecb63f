import os
import random
import signal
from collections import Counter
from contextlib import suppress

import pytest
from django.db.models import F

from porch_django.db import dialects
from porch_django.models import Heartbeat, Job
from porch_django.queue import failures
from tests.app.models import Note
from tests.faults.site import NEVER, add, beating, drained, notes, numbered
from tests.waiting import wait_for

YEAR_MS = 365 * 24 * 3600 * 1000


def kill_mid_job(site, kind="hold", **options):
    add(kind, ["victim"])
    runner = site.runner(**options)
    site.started("victim")
    runner.kill()


@pytest.mark.posix
def test_a_killed_runners_job_runs_again_on_default_settings_with_no_wait_for_the_lease(site):
    kill_mid_job(site, "hold_atomically")
    site.open("victim")
    heir = site.runner()
    drained()
    assert notes() == {str(heir.pid): 1}
    assert "which has ended" in heir.log


@pytest.mark.slow
def test_a_runner_that_is_already_up_takes_over_from_a_killed_neighbour(site):
    runners = {r.pid: r for r in [site.runner(LEASE=NEVER, POLL_INTERVAL=NEVER) for _ in "ab"]}
    beating(*runners.values())
    add("hold", ["victim"])
    runners.pop(site.started("victim")).kill()
    assert site.started("victim", 2) in runners
    assert Job.objects.values_list("attempts", "crashes").get() == (0, 1)


@pytest.mark.slow
def test_another_host_takes_over_after_the_lease_even_with_the_same_name_and_pid(site):
    kill_mid_job(site, host="a", LEASE=1)
    heir = site.runner(host="b", LEASE=1, POLL_INTERVAL=0.2)
    Heartbeat.objects.update(pid=heir.pid)
    assert site.started("victim", 2) == heir.pid
    assert "no heartbeat for a whole lease" in heir.log
    assert Job.objects.values_list("attempts", "crashes").get() == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("host", ["a", "b"])
def test_a_killed_runners_job_survives_downtime_past_every_retention(site, host):
    kill_mid_job(site, host="a", LEASE=1)
    site.set_clock(dialects.current().now() + YEAR_MS)
    site.open("victim")
    heir = site.runner(host=host, LEASE=1)
    drained()
    assert site.events("end") == [("victim", heir.pid)]


@pytest.mark.slow
def test_once_takes_over_only_from_a_heartbeat_older_than_ten_leases(site):
    add("hold", ["victim"])
    runner = site.runner(host="a")
    site.started("victim")
    beating(runner)
    runner.kill()
    site.open("victim")
    Heartbeat.objects.update(beat_at=F("beat_at") - 7 * 30_000)
    assert site.runner("--once", host="b").wait() == 0
    assert Job.objects.get().state == "running"
    Heartbeat.objects.update(beat_at=F("beat_at") - 4 * 30_000)
    assert site.runner("--once", host="b").wait() == 0
    assert len(site.starts("victim")) == 2
    assert not Job.objects.exists()


@pytest.mark.slow
def test_a_job_that_kills_its_process_fails_and_no_bystander_does(site):
    names = numbered(200)
    add("mark", names[:100], seconds=0.005)
    add("die", ["killer"])
    add("mark", names[100:], seconds=0.005)
    site.runner("--processes", 1)
    wait_for(lambda: not Job.objects.exclude(state="failed").exists(), 60)
    killer = Job.objects.get()
    assert (killer.kind, killer.attempts) == ("die", 0)
    assert "while it ran alone" in failures.load(killer.errors)[-1].message
    assert set(site.values("start")) == {*names, "killer"}


@pytest.mark.slow
def test_a_long_job_beside_a_killer_is_never_blamed(site):
    add("mark", ["bystander"], seconds=1)
    add("die", ["killer"])
    site.runner("--processes", 1)
    wait_for(lambda: not Job.objects.exclude(state="failed").exists(), 60)
    assert Job.objects.get().kind == "die"


@pytest.mark.slow
def test_ten_thousand_atomic_jobs_under_fifty_kills_each_write_once(site):
    choose, names, killed = random.Random(1), numbered(10_000), set()
    supervisor = site.runner("--processes", 3)

    def victim():
        alive = Heartbeat.objects.exclude(pid__in=killed)
        working = alive.filter(pk__in=Job.objects.values("runner_id"))
        pids = sorted((working or alive).values_list("pid", flat=True))
        return pids and choose.choice(pids)

    # A batch per kill, so that the jobs can't run out before the kills do.
    for done in range(0, len(names), 200):
        add("write", names[done : done + 200])
        mark = done + choose.randrange(1, 120)
        wait_for(lambda mark=mark: Note.objects.count() >= mark, what=f"{mark} writes")
        killed.add(pid := wait_for(victim))
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    drained()
    assert notes() == Counter(names)
    supervisor.wait_for_log("died with status -9", 50)
    assert "Took over" in supervisor.log


@pytest.mark.slow
def test_eight_runners_run_each_of_five_thousand_jobs_once(site):
    site.runner("--processes", 8, "--threads", 2)
    wait_for(lambda: Heartbeat.objects.count() == 8)
    add("mark", names := numbered(5000), seconds=0.001)
    drained()
    assert Counter(site.values("start")) == Counter(names)
    assert len({pid for _, pid in site.events("start")}) > 1
