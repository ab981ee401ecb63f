"""Database set-ups other than the recommended one."""

import json
from collections import Counter
from importlib.util import find_spec

import pytest
from django.db import connection, transaction

from porch_django.models import Heartbeat, Job, KeptResult
from tests.app.models import Note
from tests.faults.site import add, beating, drained, let_pass, notes, numbered, only_on
from tests.pgbouncer import pgbouncer as start_pgbouncer
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def database(**changes):
    return {"FAULTS_DATABASE": json.dumps(changes)}


def trade(site, producers, orders, **options):
    """Run producers beside the runners, and check that every order got exactly one receipt."""
    children = [site.producer(name, orders, **options) for name in numbered(producers)]
    wait_for(lambda: len(site.events("ready")) == producers, 60, "the producers")
    site.open("producers")
    assert [child.wait(120) for child in children] == [0] * producers
    drained()
    receipts = {text: count for text, count in notes().items() if text.startswith("receipt")}
    assert receipts == {f"receipt {p} {n}": 1 for p in range(producers) for n in range(orders)}
    assert set(Counter(site.values("start")).values()) == {1}
    assert not site.events("excess")


@pytest.fixture
def pgbouncer(site):
    """The port of a PgBouncer in transaction mode, with fewer sessions than it has clients."""
    with start_pgbouncer(site.children, sessions=4) as port:
        yield port


@only_on("postgresql")
def test_nothing_is_lost_or_doubled_behind_pgbouncer(site, pgbouncer):
    env = database(HOST="127.0.0.1", PORT=pgbouncer, DISABLE_SERVER_SIDE_CURSORS=True)
    add("hold_atomically", ["victim"])
    victim = site.runner(env=env)
    site.started("victim")
    victim.kill()
    site.open("victim")
    runners = [site.runner(env=env, host=host, POLL_INTERVAL=0.2) for host in (None, "other")]
    drained()
    assert sum(notes().values()) == 1
    (site.folder / "journal").write_text("")
    trade(site, 2, 50, env=env)
    for runner in runners:
        assert runner.log.count("Behind a pooler") == 1
        assert "ERROR" not in runner.log


@only_on("postgresql")
@pytest.mark.skipif(not find_spec("psycopg"), reason="Django's pool needs psycopg 3")
def test_runners_need_more_connections_than_djangos_pool_has_and_work(site):
    env = database(OPTIONS={"pool": {"min_size": 1, "max_size": 1, "timeout": 20}})
    runner = site.runner("--processes", 2, env=env)
    trade(site, 2, 50, env=env)
    assert runner.stop() == 0
    assert "ERROR" not in runner.log


@only_on("mysql")
@pytest.mark.parametrize("level", ["read committed", "repeatable read"])
def test_no_producer_meets_a_deadlock(site, level):
    env = database(OPTIONS={"isolation_level": level})
    runners = site.runner("--processes", 8, "--threads", 2, env=env)
    wait_for(lambda: Heartbeat.objects.count() == 8)
    trade(site, 8, 40, env=env)
    assert "failed on attempt" not in runners.log


def test_a_router_with_a_replica_leaves_everything_on_the_write_alias(site):
    options = {"settings": "routed_settings", "env": {"FAULTS_CRON": 1}}
    add("hold", ["victim"])
    victim = site.runner(**options)
    site.started("victim")
    victim.kill()
    runner = site.runner(**options)
    site.started("victim", 2)
    site.open("victim")
    drained()
    (site.folder / "journal").write_text("")
    trade(site, 1, 20, **options)
    add("write", ["wrong"], argument=1)
    assert wait_for(Job.objects.filter(state="failed").first).attempts == 1
    assert runner.stop() == 0
    assert "porch.W001" in runner.log
    assert "can't use the database" not in runner.log
    assert not (site.folder / "replica").exists() or not (site.folder / "replica").stat().st_size


@pytest.fixture
def stock_sqlite(site):
    """The environment for children with no OPTIONS, on a file that is not in WAL mode."""
    with connection.cursor() as cursor:
        assert cursor.execute("PRAGMA journal_mode=DELETE").fetchone() == ("delete",)
    yield database(OPTIONS={})
    for child in site.children.started:
        child.close()
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA journal_mode=WAL")


@only_on("sqlite")
def test_on_stock_sqlite_a_busy_runner_starves_no_web_write(site, stock_sqlite):
    add("write_with_retries", numbered(20_000), seconds=0.01)
    runner = site.runner(env=stock_sqlite)
    wait_for(Note.objects.exists)
    site.open("producers")
    assert site.producer("web", 5, env=stock_sqlite).wait(120) == 0
    assert Job.objects.filter(kind="write_with_retries").exists()
    assert not Job.objects.filter(attempts__gt=0).exists()
    assert all(word in runner.log for word in ("porch.W002", "IMMEDIATE", "timeout", "WAL"))


@only_on("sqlite")
def test_on_stock_sqlite_a_write_lock_held_for_ten_seconds_spends_no_attempt(site, stock_sqlite):
    runners = [site.runner(env=stock_sqlite, LEASE=3) for _ in "ab"]
    beating(*runners)
    add("hold", ["ends meanwhile"])
    site.started("ends meanwhile")
    add("write", names := numbered(300))
    wait_for(Note.objects.exists)
    with transaction.atomic():
        site.open("ends meanwhile")
        let_pass(10)
    drained()
    assert notes() == Counter(names)
    assert len(site.starts("ends meanwhile")) == 1
    for runner in runners:
        assert "ERROR" not in runner.log
        assert "Took over" not in runner.log


@only_on("mysql")
def test_results_of_more_than_a_packet_in_all_are_recorded(site):
    add("return_a_megabyte", numbered(100))
    runner = site.runner()
    drained()
    assert KeptResult.objects.filter(status="succeeded", note=None).count() == 100
    assert "ERROR" not in runner.log


@only_on("postgresql")
@pytest.mark.skipif(not find_spec("psycopg"), reason="Only psycopg 3 prepares statements")
def test_every_statement_can_be_prepared(site):
    env = database(OPTIONS={"server_side_binding": True, "prepare_threshold": 0})
    add("fail", ["once"])
    add("keep", ["kept"])
    runner = site.runner(env={**env, "FAULTS_CRON": 1})
    wait_for(Job.objects.filter(state="failed").exists)
    Job.objects.filter(state="failed").delete()
    trade(site, 1, 10, env=env)
    assert runner.stop() == 0
    assert runner.log.count("ERROR") == 1
    assert "fail #" in runner.log
