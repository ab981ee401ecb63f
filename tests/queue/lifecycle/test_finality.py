"""The signals, the log and the row agree on whether a failure is final."""

import threading

import pytest

from porch_django import signals
from porch_django.db import dialects
from porch_django.jobs import Cancelled, GiveUp, Snooze, job
from porch_django.models import Job
from porch_django.queue.lifecycle import actions, finish, recover
from porch_django.testing import drain
from tests.queue.helpers import claim, database_is_down, execute
from tests.task_backend import api, samples
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db


@pytest.fixture
def failed():
    """Each `job_failed`, as the exception's class and `final`."""
    heard = []

    def hear(exception, final, **kwargs):
        heard.append((type(exception), final))

    signals.job_failed.connect(hear)
    yield heard
    signals.job_failed.disconnect(hear)


def cancel():
    assert actions.cancel(Job.objects.all()) == 1


def record(outcome):
    finish.record(dialects.current(), [outcome])
    return stored()


def stored():
    return Job.objects.values_list("state", "attempts").get()


def claim_failing(error=OSError, **options):
    @job("work", backoff=3600, **options)
    def work():
        raise error

    work.enqueue()
    return claim()[0]


@pytest.mark.parametrize("atomic", [False, True])
def test_a_cancel_before_the_failure_makes_it_final(failed, caplog, atomic):
    held = claim_failing(atomic=atomic)
    cancel()
    assert record(execute(held)) == ("failed", 1)
    assert failed == [(OSError, True)]
    assert "for good" in caplog.text


def test_a_cancel_after_the_decision_is_a_final_failure_of_its_own(failed, caplog):
    outcome = execute(claim_failing())
    cancel()
    assert (record(outcome), failed) == (("waiting", 1), [(OSError, False)])
    assert "for good" not in caplog.text
    drain(raise_errors=False)
    assert (stored(), failed[1:]) == (("failed", 1), [(Cancelled, True)])
    assert "for good" in caplog.text


def test_so_is_one_that_could_not_be_read_because_the_database_was_down(failed):
    held = claim_failing()
    cancel()
    with database_is_down():
        outcome = execute(held)
    assert (record(outcome), failed) == (("waiting", 1), [(OSError, False)])
    drain(raise_errors=False)
    assert (stored(), failed[1:]) == (("failed", 1), [(Cancelled, True)])


def test_a_cancelled_job_that_snoozes_sends_its_last_signal(failed):
    held = claim_failing(Snooze(3600))
    cancel()
    record(execute(held))
    drain(raise_errors=False)
    assert (stored(), failed) == (("failed", 0), [(Cancelled, True)])


def test_retry_takes_back_a_cancel_that_has_yet_to_act(failed):
    outcome = execute(claim_failing())
    cancel()
    record(outcome)
    actions.retry(Job.objects.all())
    drain(raise_errors=False)
    assert failed == [(OSError, False)] * 2


def test_a_runner_that_lost_the_job_announces_no_failure(failed, caplog):
    held = claim_failing(GiveUp)
    recover.release(dialects.current(), 1, [held.id], recover.CRASH)
    assert (record(execute(held)), failed) == (("waiting", 0), [])
    assert "for good" not in caplog.text


def test_a_job_that_succeeds_asks_nothing(django_assert_num_queries):
    job("work")(lambda: None).enqueue()
    (held,) = claim()
    with django_assert_num_queries(0):
        execute(held)


@pytest.mark.parametrize("task", [samples.fail, samples.afail], ids=["sync", "async"])
@pytest.mark.parametrize("late", [False, True])
def test_a_cancelled_task_finishes_once(start_runner, settings, task, late):
    settings.TASKS = api.TASKS
    starts, ends = [], []

    def started(**kwargs):
        starts.append(1)
        if not late:
            cancel()

    def attempt_failed(final, **kwargs):
        if not final:
            cancel()

    def finished(task_result, **kwargs):
        on_a_jobs_thread = threading.current_thread().name.startswith(
            ("porch-worker", "porch-sync")
        )
        ends.append((task_result.status, on_a_jobs_thread))

    receivers = {
        api.signals.task_started: started,
        signals.job_failed: attempt_failed,
        api.signals.task_finished: finished,
    }
    for signal, receiver in receivers.items():
        signal.connect(receiver)
    try:
        task.using(backend="patient").enqueue()
        start_runner(async_jobs=2)
        wait_for(Job.objects.filter(state="failed").exists)
    finally:
        for signal, receiver in receivers.items():
            signal.disconnect(receiver)
    assert (starts, ends, stored()) == ([1], [("FAILED", True)], ("failed", 1))
