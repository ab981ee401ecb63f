import signal

import pytest
from django.db import transaction

from porch_django.db import dialects
from porch_django.jobs import enqueue
from porch_django.models import Job, Rollup
from tests.faults.site import (
    add,
    beating,
    beats_again,
    drained,
    freeze,
    let_pass,
    notes,
    numbered,
    only_on,
)
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

LEASE = 1.5


def test_jobs_that_fill_every_thread_for_five_leases_start_once(site):
    add("hold", ["spinning 1", "spinning 2"], spin=True)
    add("hold", ["sleeping 1", "sleeping 2"])
    busy = site.runner("--threads", 4, host="a", LEASE=LEASE)
    site.started("sleeping 2")
    beating(site.runner(host="b", LEASE=LEASE))
    let_pass(5 * LEASE)
    site.open(busy.pid)
    assert [pid for _, pid in site.events("start")] == [busy.pid] * 4
    drained()


def test_an_atomic_job_that_holds_its_transaction_for_five_leases_starts_once(site):
    runners = [site.runner(host=host, LEASE=LEASE, POLL_INTERVAL=0.2) for host in "ab"]
    beating(*runners)
    beats_again(runners[0])
    add("hold_atomically", ["long"])
    owner = site.started("long")
    let_pass(5 * LEASE)
    site.open("long")
    drained()
    for runner in runners:
        beats_again(runner)
        assert "Took over" not in runner.log
    assert site.starts("long") == [owner]
    assert notes() == {str(owner): 1}


@pytest.mark.parametrize(
    "kind",
    # On SQLite a frozen atomic job holds the only write lock, so nobody can take it over.
    ["hold", pytest.param("hold_atomically", marks=only_on("postgresql", "mysql"))],
)
def test_a_frozen_runners_late_outcome_is_refused_and_it_goes_back_to_work(site, kind):
    add(kind, ["contested"])
    frozen = site.runner(LEASE=LEASE)
    site.started("contested")
    freeze(frozen)
    heir = site.runner(LEASE=LEASE)
    assert site.started("contested", 2) == heir.pid
    claim = Job.objects.values_list("claim", "state").get()

    site.open(frozen.pid)
    frozen.signal(signal.SIGCONT)
    frozen.wait_for_log("Refused the late outcome", timeout=30)
    assert Job.objects.values_list("claim", "state").get() == claim
    assert not notes()

    site.open(heir.pid)
    drained()
    assert notes() == ({str(heir.pid): 1} if kind == "hold_atomically" else {})
    assert heir.stop() == 0
    add("mark", ["next"])
    assert site.started("next") == frozen.pid
    beating(frozen)


@only_on("postgresql", "mysql")
@pytest.mark.parametrize("locked", ["wf_limits", "not_before <="])
def test_locks_of_a_runner_frozen_in_its_own_transaction_last_only_a_lease(site, locked):
    """To the server, a host that loses power looks the same, for hours."""
    enqueue("two_at_once", {"name": "blocked", "key": "k"}, delay=0.01)
    frozen = site.runner(LEASE=LEASE, env={"FAULTS_FREEZE": locked})
    wait_for(lambda: site.events("frozen"))
    other = site.runner(LEASE=LEASE, POLL_INTERVAL=0.2)
    assert site.started("blocked") == other.pid
    drained()
    assert other.stop() == 0
    frozen.signal(signal.SIGCONT)
    add("mark", ["next"])
    drained()
    assert site.values("start") == ["blocked", "next"]


@pytest.mark.parametrize("skew", [600, -600])
def test_a_host_whose_clock_is_ten_minutes_off_steals_nothing_and_runs_nothing_early(site, skew):
    add("hold", ["held"])
    owner = site.runner("--threads", 1, host="a", LEASE=LEASE)
    site.started("held")
    later = enqueue("mark", {"name": "later"}, delay=300)
    skewed = site.runner(host="b", LEASE=LEASE, env={"FAULTS_SKEW": skew})
    due = dialects.current().now() + 1000
    enqueue("mark", {"name": "soon"}, delay=1)
    assert site.started("soon") == skewed.pid
    assert dialects.current().now() >= due
    beats_again(skewed, 4)
    assert site.starts("held") == [owner.pid]
    assert Job.objects.get(pk=later.id).state == "waiting"


def test_runners_that_never_last_a_lease_take_over_between_them(site):
    lease = 12  # A restart must take under half of it, and takes 4 s on a busy machine.
    add("hold", ["orphan"])
    dead = site.runner(host="a", LEASE=lease)
    site.started("orphan")
    beating(dead)
    dead.kill()
    add("mark", numbered(2000), seconds=0.05)
    site.runner("--processes", 1, "--threads", 1, "--max-jobs", 2, host="b", LEASE=lease)
    wait_for(lambda: len(site.starts("orphan")) == 2, 90, "the takeover")
    assert Job.objects.filter(kind="mark").exists()


def test_statistics_of_many_kinds_beside_busy_threads_start_no_job_twice(site):
    env, names = {"FAULTS_KINDS": 300}, numbered(3)
    busy = site.runner("--threads", 3, host="a", env=env, LEASE=3, POLL_INTERVAL=0.2)
    with transaction.atomic():
        for n in range(300):
            add(f"kind{n}", [""])
        add("hold", names, spin=True)
    for name in names:
        site.started(name)
    beating(site.runner(host="b", LEASE=3, POLL_INTERVAL=0.2))
    wait_for(Rollup.objects.exists)
    beats_again(busy, 5)
    site.open(busy.pid)
    assert [pid for _, pid in site.events("start")] == [busy.pid] * 3
    drained()
