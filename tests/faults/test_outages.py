import pytest
from django.db import connection

from porch_django.models import Heartbeat
from tests.faults.site import (
    NEVER,
    add,
    beating,
    beats_again,
    drained,
    let_pass,
    notes,
    only_on,
)
from tests.waiting import wait_for

pytestmark = [pytest.mark.slow, only_on("postgresql", "mysql")]

LEASE = 3


def through(proxy):
    return {"DATABASE_URL": proxy.url}


@pytest.mark.parametrize("kind", ["write", "plain_write"])
def test_the_job_after_idle_connections_were_dropped_succeeds_at_once(site, new_proxy, kind):
    proxy = new_proxy()
    runner = site.runner("--threads", 1, env=through(proxy), POLL_INTERVAL=NEVER)
    for name in "abc":
        add("plain_write", [f"before {name}"], seconds=0.05)
        drained()
        proxy.cut()
        add(kind, [name])
        drained()
        assert notes()[name] == 1
    proxy.cut()
    assert runner.stop() == 0
    assert not Heartbeat.objects.exists()
    assert "ERROR" not in runner.log


def test_an_outage_longer_than_the_lease_takes_no_job_from_a_live_runner(site, new_proxy):
    near, far = new_proxy(), new_proxy()
    add("hold", ["long"])
    owner = site.runner("--threads", 1, host="a", env=through(far), LEASE=LEASE)
    site.started("long")
    sweep = NEVER if connection.vendor == "postgresql" else 0.2
    watcher = site.runner(host="b", env=through(near), LEASE=LEASE, POLL_INTERVAL=sweep)
    beating(owner, watcher)

    # The worst order: the watcher sees the owner's last beat, and is the first to come back.
    far.go_down()
    beats_again(watcher)
    near.go_down()
    let_pass(1.5 * LEASE)
    near.restore()
    beats_again(watcher)
    add("mark", ["between"])
    site.started("between")
    far.restore()

    beats_again(owner, 2)
    assert site.starts("long") == [owner.pid]
    for runner in (owner, watcher):
        runner.wait_for_log("The database is back")
        assert runner.log.count("can't use the database") == 1
    assert near.refused < 100
    for name in "abc":  # On PostgreSQL only a notification can start these.
        add("mark", [name])
        assert site.started(name) == watcher.pid
    site.open("long")
    drained()


def test_a_job_that_ends_during_an_outage_is_recorded_after_it(site, new_proxy):
    proxy = new_proxy()
    add("hold", ["long"])
    runner = site.runner(env=through(proxy))
    site.started("long")
    proxy.go_down()
    site.open("long")
    runner.wait_for_log("can't use the database")
    proxy.restore()
    drained()
    assert site.starts("long") == [runner.pid]


def test_a_runner_started_during_an_outage_waits_for_the_database(site, new_proxy):
    proxy = new_proxy()
    proxy.go_down()
    add("write", ["one"])
    runner = site.runner(env=through(proxy))
    once = site.runner("--once", env=through(proxy))
    assert once.wait() == 1
    assert "doesn't answer" in once.log
    assert "Traceback" not in once.log
    runner.wait_for_log("can't use the database", timeout=30)
    proxy.restore()
    drained()


@pytest.mark.parametrize("fault", ["stall", "go_down"])
def test_sigterm_ends_a_runner_that_cannot_reach_the_database(site, new_proxy, fault):
    proxy = new_proxy()
    add("hold", ["long"])
    runner = site.runner(env=through(proxy), SHUTDOWN_GRACE=0.2, POLL_INTERVAL=0.05)
    site.started("long")
    getattr(proxy, fault)()
    wait_for(lambda: proxy.stalled or proxy.refused)
    assert runner.stop() == 0
    site.open("long")
    site.runner(LEASE=NEVER)
    drained()


def test_health_fails_while_a_runners_connection_is_stalled(site, new_proxy):
    proxy = new_proxy()
    beating(site.runner(env=through(proxy), LEASE=LEASE))
    assert site.manage("porch", "health", LEASE=LEASE).wait() == 0
    proxy.stall()
    wait_for(lambda: site.manage("porch", "health", LEASE=LEASE).wait() == 1)


def test_a_runner_whose_heartbeat_alone_is_cut_off_claims_nothing(site, new_proxy):
    proxy, options = new_proxy(), {"LEASE": 1.5, "POLL_INTERVAL": 0.1}
    add("hold_a_slot", ["long"], key="k")
    cut_off = site.runner(host="a", env={**through(proxy), "PGSSLMODE": "disable"}, **options)
    site.started("long")
    proxy.refuse(b"stall_detail")
    # It takes the job over, but serves another queue, so only the first runner could start it.
    heir = site.runner("--queues", "other", host="b", **options)
    heir.wait_for_log("Took over")
    add("mark", ["new"])
    beats_again(heir, 3)
    assert site.values("start") == ["long"]

    proxy.restore()
    assert site.started("new") == cut_off.pid
    beats_again(cut_off, 2)
    assert site.starts("long") == [cut_off.pid]
    site.open("long")
    drained()
