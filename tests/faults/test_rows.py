"""Rows that a runner's own code did not write, and transactions that others hold open."""

import os
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection, connections
from django.utils import timezone

from porch_django.db import dialects
from porch_django.db.rows import NewJob
from porch_django.jobs import enqueue, result
from porch_django.models import Job, Schedule
from porch_django.queue import failures
from porch_django.queue.schedules.cron import Cron
from tests.faults.site import add, beating, drained, notes, numbered, only_on
from tests.processes import ROOT
from tests.waiting import wait_for

NEWER_CODE = """
from porch_django.jobs import job
from tests.faults.app.jobs import mark

@job("added")
def added(name):
    mark(name)
"""


@pytest.fixture
def other_session(site):
    with closing(connections.create_connection("default")) as other:
        yield other


@pytest.mark.parametrize("kind", ["write", "keep"])
def test_a_plain_sql_row_with_a_bad_payload_fails_and_the_runner_goes_on(site, kind):
    bad = ["'{oops'", "''", "'[1]'", "'null'", """'{"name": {"$porch": "pickle"}}'"""]
    if connection.vendor == "sqlite":  # The others refuse text that is not UTF-8.
        bad += ["CAST(x'ff' AS TEXT)", "x'ff'"]
    with connection.cursor() as cursor:
        for payload in [*bad, """'{"name": "good"}'"""]:
            cursor.execute(
                "INSERT INTO wf_jobs (kind, payload, attempts, not_before) "
                f"VALUES ('{kind}', {payload}, 0, 0)"
            )
    assert site.runner("--once").wait(30) == 0
    assert notes() == {"good": 1}
    rows = list(Job.objects.values_list("state", "attempts", "errors"))
    assert [row[:2] for row in rows] == [("failed", 1)] * len(bad)
    assert all("JSON" in failures.load(row[2])[0].message for row in rows)


@pytest.mark.slow
def test_old_code_leaves_a_new_kind_to_new_code_and_names_a_new_argument(site):
    add("added", ["new kind"])
    add("write", ["new argument"], colour="red")
    add("write", ["plain"])
    beating(site.runner())
    mismatch = wait_for(Job.objects.filter(state="failed").first)
    assert "unexpected 'colour'" in failures.load(mismatch.errors)[0].message
    wait_for(lambda: notes() == {"plain": 1})
    assert Job.objects.values_list("state", "attempts").get(kind="added") == ("waiting", 0)

    (site.folder / "newer").mkdir()
    (site.folder / "newer" / "jobs.py").write_text(NEWER_CODE)
    path = os.pathsep.join([str(ROOT), str(site.folder)])
    newer = site.runner(env={"FAULTS_APPS": "newer", "PYTHONPATH": path})
    assert site.started("new kind") == newer.pid


@only_on("postgresql", "mysql")
def test_a_duplicate_that_commits_after_the_first_has_run_runs_too(site, other_session):
    duplicate = NewJob("merged", '{"key": "a"}', unique_key="same")
    other_session.set_autocommit(False)
    dialects.of(other_session).insert(duplicate)
    dialects.current().insert(duplicate)
    site.runner(POLL_INTERVAL=0.05)
    drained()
    assert notes() == {"merged a": 1}
    other_session.commit()
    drained()
    assert notes() == {"merged a": 2}


@pytest.mark.slow
@only_on("postgresql")
def test_each_job_runs_once_while_an_old_snapshot_keeps_the_finished_rows(site, other_session):
    add("write", before := numbered(300, "before"))
    old = dialects.of(other_session)
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert old.rows("SELECT count(*) FROM wf_jobs") == [(300,)]
    site.runner()
    site.runner()
    add("write", during := numbered(300, "during"))
    drained()
    assert old.rows("SELECT count(*) FROM wf_jobs") == [(300,)]
    old.run("COMMIT")
    add("write", ["after"])
    drained()
    assert notes() == Counter([*before, *during, "after"])


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Pacific/Auckland", "America/Los_Angeles"])
def test_without_use_tz_retries_and_ticks_keep_their_real_times(site, zone):
    db = dialects.current()
    add("keep", ["unfit"], colour="red")
    enqueue("write", {"name": "early"}, run_after=timezone.now() + timedelta(minutes=30))
    enqueue("write", {"name": "due"}, run_after=timezone.now() - timedelta(minutes=30))
    before = db.now()
    assert site.runner("--once", env={"FAULTS_NAIVE": zone, "FAULTS_CRON": 1}).wait() == 0
    after = db.now()
    assert notes() == {"due": 1}
    assert before <= Job.objects.get(kind="keep").not_before - 600_000 <= after
    nightly = Cron("30 2 * * *", zone)
    assert Schedule.objects.get(kind="nightly").next_at in map(nightly.tick_after, (before, after))


@pytest.mark.slow
def test_results_are_kept_without_a_read_from_the_replica(site):
    db = dialects.current()
    db.insert(NewJob("keep", '{"name": "kept"}', result_id="good"))
    db.insert(NewJob("keep", "[]", result_id="bad"))
    assert site.runner("--once", settings="routed_settings").wait(30) == 0
    assert (result("good").value, result("bad").status) == ("kept", "failed")
