"""`discard`, `retry`, `expires` and `FAILED_RETENTION`."""

import logging
import threading
from io import StringIO
from uuid import UUID

import pytest
from asgiref.sync import async_to_sync
from django import VERSION
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection, transaction

from porch_django import signals
from porch_django.db import dialects
from porch_django.jobs import (
    Concurrency,
    GiveUp,
    Snooze,
    adiscard,
    aretry,
    current,
    discard,
    enqueue,
    job,
    result,
    retry,
)
from porch_django.models import Job
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.failures import Failure
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle import actions, finish, recover
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.runner.execution import interruptions
from porch_django.support import clock
from porch_django.testing import drain, enqueued
from tests.queue.helpers import claim, execute
from tests.task_backend import samples
from tests.task_backend.api import TASKS
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db


@pytest.fixture
def work():
    alert = job("alert")(lambda error=None: None)

    @job("work", keep=True, backoff=600, on_failure=alert)
    def work(error=None):
        if error:
            raise {"snooze": Snooze(600), "fail": OSError(), "give up": GiveUp()}[error]

    return work


@pytest.mark.parametrize(
    "name",
    [
        *(lambda ref: ref, lambda ref: ref.id, lambda ref: f" {ref.id}", lambda ref: ref.result_id),
        *(lambda ref: UUID(ref.result_id), lambda ref: str(UUID(ref.result_id)).upper()),
    ],
)
def test_a_job_goes_by_any_form_of_its_id(work, name):
    other, ref = work.enqueue(), work.enqueue()
    assert (retry(name(ref)), discard(name(ref))) == (True, True)
    assert (retry(name(ref)), discard(name(ref))) == (False, False)
    assert Job.objects.get().pk == other.id
    assert (result(ref).status, result(ref).note) == ("discarded", "Code discarded it.")
    assert result(ref).value is None


@pytest.mark.parametrize(
    "name", [None, True, 1.0, -1, "", "seven", "7,8", 10**30, [7], "\u0667"], ids=type
)
def test_anything_else_is_refused(name):
    with pytest.raises(ValueError, match="names no job"):
        discard(name)


def test_a_discard_joins_the_callers_transaction(work):
    ref = work.enqueue()
    with transaction.atomic():
        assert async_to_sync(adiscard)(ref)
        transaction.set_rollback(True)
    assert result(ref).status == "waiting"


def test_retry_gives_a_failed_job_a_fresh_start_and_passes_over_a_running_one(work):
    ref = work.enqueue("give up")
    drain(raise_errors=False)
    assert async_to_sync(aretry)(ref)
    assert Job.objects.values_list("state", "attempts").get() == ("waiting", 0)
    claim()
    assert not retry(ref)


@pytest.mark.parametrize(
    "ending",
    [Ending.SUCCEEDED, Ending.FAILED, Ending.SNOOZED, Ending.UNSTARTED, Ending.EXPIRED, None],
)
def test_a_running_job_goes_when_it_stops_unless_it_succeeds_first(work, ending):
    ref, db = work.enqueue(), dialects.current()
    [held] = claim()
    assert discard(ref)
    assert (result(ref).status, Job.objects.get().cancelled) == ("running", True)
    if ending:
        finish.record(db, [Outcome(held, ending, failure=Failure.of(OSError()), value="1")])
    else:
        recover.release(db, 1, [ref.id], recover.CRASH)
    assert result(ref).status == ("succeeded" if ending is Ending.SUCCEEDED else "discarded")
    assert not Job.objects.exists()


@pytest.mark.parametrize("error", ["snooze", "fail", "give up"])
def test_a_job_that_stops_for_a_discard_is_not_reported_as_failed(
    work, error, settings, mailoutbox, caplog
):
    settings.ADMINS = [("Ops", "ops@example.com")] if VERSION < (6,) else ["ops@example.com"]
    ref, announced = work.enqueue(error), []
    [held] = claim()
    discard(ref)
    signals.job_failed.connect(receiver := lambda **details: announced.append(details))
    finish.record(dialects.current(), [execute(held)])
    signals.job_failed.disconnect(receiver)
    assert (result(ref).status, Job.objects.count()) == ("discarded", 0)
    assert announced == mailoutbox == [r for r in caplog.records if r.levelno > logging.INFO] == []


@pytest.mark.skipif(connection.vendor == "sqlite", reason="there any writer stops all others")
@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.parametrize("ending", ["succeeds", "is kept", "fails"])
def test_a_discard_in_a_long_transaction_holds_up_no_other_job(
    start_runner, configure, ending, commits
):
    configure(POLL_INTERVAL=3600 if commits else 0.1)
    runs, discarded = [], threading.Event()

    @job("slow", keep=ending == "is kept", max_attempts=1)
    def slow():
        runs.append("slow")
        assert discarded.wait(30)
        other.enqueue()
        if ending == "fails":
            raise OSError

    @job("other")
    def other():
        runs.append("other")
        if len(runs) < 4:
            other.using(delay=0.02).enqueue()

    ref = slow.enqueue()
    start_runner()
    wait_for(lambda: runs)
    with transaction.atomic():
        discard(ref)
        discarded.set()
        wait_for(lambda: len(runs) == 4, 10)
        transaction.set_rollback(not commits)
    wait_for(lambda: not Job.objects.exclude(state="failed").exists(), 10)
    assert runs == ["slow", "other", "other", "other"]
    assert Job.objects.exists() == (ending == "fails" and not commits)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="there any writer stops all others")
def test_nor_does_the_discard_of_a_suspect_that_waits_to_run_alone(start_runner):
    runs, discarded = [], threading.Event()
    suspect = job("suspect")(lambda: runs.append("suspect"))
    other = job("other")(lambda: runs.append("other"))

    @job("slow")
    def slow():
        runs.append("slow")
        assert discarded.wait(30)
        other.enqueue()

    slow.enqueue()
    start_runner(threads=2)
    wait_for(lambda: runs)
    with transaction.atomic():
        ref = suspect.enqueue()
        Job.objects.filter(pk=ref.id).update(crashes=2)
    wait_for(Job.objects.filter(pk=ref.id, state="running").exists)
    with transaction.atomic():
        discard(ref)
        discarded.set()
        wait_for(lambda: "other" in runs, 10)
    wait_for(lambda: not Job.objects.exists())
    assert runs == ["slow", "other"]


def test_a_discarded_task_has_failed(settings):
    settings.TASKS = TASKS
    found = samples.echo.enqueue()
    assert actions.discard(Job.objects.all()) == 1
    found.refresh()
    assert (found.status, found.attempts) == ("FAILED", 0)
    assert "A person discarded it." in found.errors[0].traceback


@pytest.mark.parametrize(("after", "status"), [(69, "succeeded"), (71, "discarded")])
@pytest.mark.parametrize("how", ["one", "many", "by name"])
def test_a_job_expires_so_long_after_it_came_due(work, how, after, status):
    options = {"delay": 60, "expires": 10}
    if how == "one":
        work.using(**options).enqueue()
    elif how == "many":
        work.using(**options).enqueue_many([{}])
    else:
        enqueue("work", **options)
    result_id = Job.objects.get().result_id
    with clock.shifted(after * 1000):
        drain()
    assert (result(result_id).status, Job.objects.count()) == (status, 0)


def test_time_paused_or_held_counts():
    work = job("work", expires=10, concurrency=Concurrency(1))(lambda: None)
    work.enqueue_many([{}] * 3)
    [running] = claim(3)
    work.using(queue="paused").enqueue()
    actions.pause("paused")
    with clock.shifted(11_000):
        assert drain() == 0
    assert Job.objects.get().pk == running.id


def test_a_job_that_expires_between_the_poll_and_the_claim_does_not_run(work):
    ref, db, dispatcher = work.using(expires=10).enqueue(), dialects.current(), Dispatcher(1)
    dispatcher.poll(db)
    with clock.shifted(11_000):
        assert dispatcher.claim(db, Capacity(1)) == []
    assert result(ref).note == "It expired before it started."


@pytest.mark.parametrize("error", ["snooze", "fail"])
def test_a_job_that_has_begun_no_longer_expires(work, error):
    work.using(expires=10).enqueue(error)
    drain(raise_errors=False)
    with clock.shifted(601_000):
        assert drain(raise_errors=False) == 1


def test_one_that_was_claimed_and_never_started_still_does(work):
    work.using(expires=10).enqueue()
    finish.record(dialects.current(), [Outcome.unstarted(*claim())])
    with clock.shifted(11_000):
        assert drain() == 0


@pytest.mark.parametrize(("departure", "runs"), [(recover.CLEAN, 0), (recover.CRASH, 1)])
def test_a_released_job_keeps_its_deadline_unless_it_may_have_begun(work, departure, runs):
    ref = work.using(expires=10).enqueue()
    claim()
    recover.release(dialects.current(), 1, [ref.id], departure)
    with clock.shifted(11_000):
        assert drain() == runs


def test_a_job_that_a_stop_interrupted_has_begun(work, monkeypatch):
    monkeypatch.setattr(interruptions, "caused", lambda error, attempt: True)
    work.using(expires=10).enqueue("fail")
    finish.record(dialects.current(), [execute(*claim())])
    assert Job.objects.values_list("state", "attempts", "expires_at").get() == ("waiting", 0, None)


@pytest.mark.parametrize(("refused", "runs"), [("begin_writing", 0), ("delete", 1)])
def test_an_atomic_job_that_the_database_put_off_expires_only_if_it_never_ran(
    monkeypatch, refused, runs
):
    def refuse(*args):
        raise OperationalError("busy")

    job("work", atomic=True, expires=10)(lambda: None).enqueue()
    [held], db = claim(), dialects.current()
    with monkeypatch.context() as patch:
        patch.setattr(type(db), refused, refuse)
        patch.setattr(type(db), "is_busy", lambda *args: True)
        outcome = execute(held)
    finish.record(db, [outcome])
    assert Job.objects.values_list("state", "attempts").get() == ("waiting", 0)
    with clock.shifted(11_000):
        assert drain() == runs


@pytest.mark.parametrize("ending", [Ending.UNSTARTED, Ending.EXPIRED])
def test_a_cancelled_job_fails_though_its_deadline_passes(work, ending):
    ref = work.using(expires=10).enqueue()
    [held] = claim()
    actions.cancel(Job.objects.all())
    finish.record(dialects.current(), [Outcome(held, ending)])
    with clock.shifted(11_000):
        assert drain(raise_errors=False) == 2  # The second is its `on_failure`.
    assert result(ref).status == "failed"


def test_a_deadline_does_not_take_a_duplicate_with_it():
    work = job("work", unique=True)(lambda: None)
    work.enqueue()
    work.using(expires=10).enqueue()
    finish.record(dialects.current(), [Outcome.unstarted(*claim())])
    with clock.shifted(11_000):
        assert drain() == 1


def test_an_idle_runner_discards_a_paused_job_at_its_deadline(work, start_runner):
    actions.pause("default")
    start_runner()
    ref = work.using(expires=0.1).enqueue()
    wait_for(lambda: result(ref).status == "discarded")


def test_failed_jobs_go_after_their_retention(work, start_runner, configure):
    old, waiting = work.enqueue("give up"), work.enqueue("fail")
    drain(raise_errors=False)
    configure(FAILED_RETENTION=100)
    with clock.shifted(101_000):
        new = work.enqueue("give up")
        drain(raise_errors=False)
        start_runner()
        wait_for(lambda: result(old).status == "discarded")
    assert "FAILED_RETENTION" in result(old).note
    assert set(Job.objects.values_list("pk", flat=True)) == {waiting.id, new.id}


def test_a_result_shows_progress_while_its_job_runs(start_runner, configure):
    configure(LEASE=2)

    @job("count", keep=True)
    def count():
        current().progress(3, 9)
        wait_for(lambda: current().cancelled)

    ref = count.enqueue()
    start_runner()
    assert wait_for(lambda: result(ref).progress) == (3, 9)
    discard(ref)
    wait_for(lambda: result(ref).status == "discarded")
    assert result(ref).progress is None


def test_the_shell_cancels_running_jobs_only(work):
    running, waiting = work.enqueue(), work.enqueue()
    claim()
    with pytest.raises(CommandError, match="is waiting: use `porch discard`"):
        call_command("porch", "cancel", running.id, waiting.id)
    for selection in ([running.id], ["--kind", "work"], ["--all"]):
        Job.objects.update(cancelled=False)
        call_command("porch", "cancel", *selection, stdout=(out := StringIO()))
        assert out.getvalue() == "Asked 1 job to stop.\n"
        assert Job.objects.get(cancelled=True).pk == running.id
    assert len(enqueued(work)) == 1
