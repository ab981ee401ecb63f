"""One bad row or statement stops no other work, and is not taken for an outage."""

import time

import pytest
from django.db import connection

from porch_django.jobs import NotStored, job, result
from porch_django.models import Job
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.queue.schedules.scheduler import Scheduler
from tests.runner.helpers import last_error, refusing, settled, sql
from tests.waiting import wait_for


@pytest.fixture(autouse=True)
def no_outage(caplog):
    yield
    assert not [r for r in caplog.get_records("call") if "use the database" in r.getMessage()]


def test_a_value_that_the_database_refuses_costs_only_that_value(start_runner):
    runs = []
    echo = job("echo", keep=True)(lambda n: runs.append(n) or n)
    refs = [echo.enqueue(n) for n in range(40)]
    with refusing("INSERT", "wf_results", "NEW.value = '25'"):
        start_runner()
        settled()
    with pytest.raises(NotStored, match="not this one"):
        _ = result(refs.pop(25)).value
    assert [result(ref).value for ref in refs] == [n for n in range(40) if n != 25]
    assert sorted(runs) == list(range(40))


def test_a_row_that_cannot_be_deleted_fails_alone_with_the_reason(start_runner):
    runs = []
    mail = job("mail")(lambda n: runs.append(n))
    bad = [mail.enqueue(n) for n in range(40)][25]
    with refusing("DELETE", "wf_jobs", f"OLD.id = {bad.id}"):
        start_runner()
        settled()
    assert Job.objects.get().pk == bad.id
    assert "It succeeded, but that could not be recorded" in last_error()
    assert "not this one" in last_error()
    assert sorted(runs) == list(range(40))


def test_an_outcome_with_no_way_in_waits_until_there_is_one(start_runner, configure, caplog):
    configure(LEASE=1, POLL_INTERVAL=0.1)
    runs = []
    with refusing("INSERT", "wf_results", "NEW.kind = 'kept'"):
        ref = job("kept", keep=True)(lambda: runs.append(1) or 7).enqueue()
        start_runner()
        wait_for(lambda: "it stays claimed" in caplog.text)
        other = job("other", keep=True)(lambda: 8).enqueue()
        wait_for(lambda: result(other).value)
    settled()
    assert (result(ref).status, runs) == ("succeeded", [1])


def test_a_queue_that_cannot_be_claimed_from_holds_up_no_other(start_runner, caplog):
    mail = job("mail")(lambda: None)
    mail.using(queue="bad").enqueue()
    mail.enqueue_many([{}] * 50)
    with refusing("UPDATE", "wf_jobs", "OLD.queue = 'bad'"):
        start_runner()
        wait_for(lambda: Job.objects.count() == 1 and "not this one" in caplog.text)
    settled()
    assert caplog.text.count("failed to claim from 'bad'") == 1


def test_schedules_that_cannot_be_read_stop_no_job(start_runner, monkeypatch, caplog):
    monkeypatch.setattr(Scheduler, "fire", lambda self, db, *_: db.rows("SELECT * FROM missing"))
    job("mail")(lambda: None).enqueue()
    start_runner()
    settled()
    wait_for(lambda: "failed to read the schedules" in caplog.text)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Others refuse such text.")
@pytest.mark.parametrize("column", ["kind", "queue", "unique_key", "result_id", "errors"])
def test_invalid_utf8_in_any_column_stops_no_other_job(start_runner, column):
    mail = job("mail")(lambda: None)
    bad = mail.enqueue()
    sql(f"UPDATE wf_jobs SET {column} = CAST(x'ff' AS TEXT)")
    mail.enqueue_many([{}] * 5)
    start_runner()
    wait_for(lambda: not Job.objects.exclude(pk=bad.id).exists(), 10)


def test_a_job_that_was_taken_over_is_not_started_again_while_it_runs_here(
    start_runner, configure, gate
):
    configure(POLL_INTERVAL=0.05)
    runs = []
    job("long")(lambda: runs.append(gate.is_set()) or gate.wait()).enqueue()
    start_runner()
    wait_for(lambda: runs)
    Job.objects.update(state="waiting", runner_id=None, claim=None)
    wait_for(lambda: Job.objects.filter(not_before__gt=0).exists() or len(runs) > 1)
    gate.set()
    settled()
    assert runs == [False, True]


def test_a_job_whose_claim_took_half_a_lease_is_claimed_again_before_it_starts(
    start_runner, configure, monkeypatch
):
    configure(LEASE=1)
    tokens, ran_after, claim = [], [], Dispatcher.claim

    def frozen_once(dispatcher, db, capacity):
        thawed = time.monotonic() + 0.5
        claims = claim(dispatcher, db, capacity)
        tokens.extend(held.token for held in claims)
        wait_for(lambda: len(tokens) != 1 or time.monotonic() > thawed)
        return claims

    monkeypatch.setattr(Dispatcher, "claim", frozen_once)
    job("work")(lambda: ran_after.append(len(tokens))).enqueue()
    start_runner()
    settled()
    [claims] = ran_after
    assert claims > 1
