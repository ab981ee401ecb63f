from datetime import timedelta
from uuid import UUID

import pytest
from django.utils import timezone

from porch_django.jobs import job
from porch_django.models import Job
from porch_django.queue.lifecycle import actions
from porch_django.testing import drain
from tests.task_backend import samples
from tests.task_backend.api import BACKEND, Status, exceptions, needs_options, tasks

pytestmark = pytest.mark.django_db


def settled(result):
    drain(until=timezone.now() + timedelta(days=1), raise_errors=False)
    result.refresh()
    return result


def test_a_result_outlives_its_job():
    result = settled(samples.echo.using(queue_name="mail", priority=7).enqueue(1, b=2))
    assert not Job.objects.exists()
    assert (result.status, result.return_value) == (Status.SUCCESSFUL, [[1], {"b": 2}])
    assert (result.attempts, result.errors) == (1, [])
    assert result.enqueued_at <= result.started_at == result.last_attempted_at <= result.finished_at
    assert tasks.default_task_backend.get_result(result.id) == result


@pytest.mark.parametrize("task", [samples.fail, samples.afail], ids=["sync", "async"])
def test_a_failure_is_final_by_default_and_says_why(task):
    result = settled(task.enqueue())
    assert (result.status, result.attempts) == (Status.FAILED, 1)
    assert result.started_at <= result.finished_at
    [error] = result.errors
    assert error.exception_class is ValueError
    assert 'raise ValueError("no luck")' in error.traceback


def test_drain_raises_a_tasks_error():
    samples.fail.enqueue()
    with pytest.raises(ValueError, match="no luck"):
        drain()


def test_a_failed_result_outlives_a_discard():
    result = settled(samples.fail.enqueue())
    actions.discard(Job.objects.all())
    kept = samples.fail.get_result(result.id)
    assert (kept.status, kept.errors, kept.attempts) == (Status.FAILED, result.errors, 1)


def test_a_failed_task_can_be_retried_by_hand():
    result = settled(samples.succeed_on.enqueue(2))
    actions.retry(Job.objects.all())
    result.refresh()
    assert (result.status, result.finished_at) == (Status.READY, None)
    assert settled(result).return_value == [2, "RUNNING", "RUNNING"]


def test_a_task_is_ready_again_between_attempts():
    result = samples.succeed_on.using(backend="patient").enqueue(3)
    drain(raise_errors=False)
    result.refresh()
    assert (result.status, result.attempts, result.finished_at) == (Status.READY, 1, None)
    assert settled(result).return_value[0] == result.attempts == 3
    assert len(result.errors) == 2


@pytest.mark.parametrize("task", [samples.fail, samples.afail], ids=["sync", "async"])
def test_attempts_come_from_the_backend_that_a_task_was_enqueued_on(task):
    results = [task.using(backend=alias).enqueue() for alias in ("patient", "default")]
    assert [settled(result).attempts for result in results] == [12, 1]
    assert len(results[0].errors) == 10
    assert task.get_result(results[0].id).backend == "patient"


@needs_options
def test_a_tasks_own_max_attempts_wins():
    assert settled(samples.fail_thrice.enqueue()).attempts == 3
    assert settled(samples.fail_thrice.using(backend="patient").enqueue()).attempts == 3


def test_a_task_of_another_backend_can_be_sent_here():
    assert settled(samples.elsewhere.using(backend="default").enqueue()).return_value == "ran"


def test_a_task_still_runs_after_its_queue_and_backend_left_the_settings(settings):
    ids = [
        samples.echo.using(**options).enqueue().id
        for options in ({"queue_name": "mail"}, {"backend": "patient"})
    ]
    settings.TASKS = {"default": {"BACKEND": BACKEND}}
    assert drain() == 2
    assert [samples.echo.get_result(each).status for each in ids] == [Status.SUCCESSFUL] * 2


def test_a_return_value_is_normalised():
    assert settled(samples.give.enqueue("loose")).return_value == {"1": ["a", 2]}


@pytest.mark.parametrize("name", ["set", "nan", "huge"])
def test_a_return_value_that_cannot_be_stored_fails_the_task_without_a_rerun(name):
    result = settled(samples.give.using(backend="patient").enqueue(name))
    assert (result.status, result.attempts) == (Status.FAILED, 1)


def test_snooze_and_give_up_work_in_a_task():
    snoozed = samples.steer.enqueue("snooze")
    hopeless = samples.steer.using(backend="patient").enqueue("give up")
    drain(raise_errors=False)
    snoozed.refresh()
    hopeless.refresh()
    assert (snoozed.status, snoozed.attempts) == (Status.READY, 0)
    assert (hopeless.status, hopeless.attempts) == (Status.FAILED, 1)


@pytest.mark.parametrize("result_id", ["0" * 32, "", "\0", "x" * 500, None, 7])
def test_an_unknown_id_has_no_result(result_id):
    with pytest.raises(exceptions.TaskResultDoesNotExist):
        samples.echo.get_result(result_id)


def test_a_plain_jobs_result_is_not_a_tasks():
    ref = job("tests.task_backend.samples.echo", keep=True)(lambda: 1).enqueue()
    with pytest.raises(exceptions.TaskResultDoesNotExist):
        samples.echo.get_result(ref.result_id)


def test_another_tasks_result_is_a_mismatch():
    with pytest.raises(exceptions.TaskResultMismatch):
        samples.note.get_result(samples.echo.enqueue().id)


@pytest.mark.parametrize("spell", [UUID, lambda text: f" {UUID(text)} ", str.upper])
def test_an_id_works_after_a_stay_in_a_uuid_field(spell):
    result = samples.echo.enqueue()
    assert samples.echo.get_result(spell(result.id)).id == result.id


def test_a_tasks_name_need_not_be_ascii():
    result = samples.größe_大.enqueue()
    assert Job.objects.get().kind == "task:tests.task_backend.samples.gr:f6::df:e_:5927:"
    drain()
    assert samples.größe_大.get_result(result.id).return_value == "ran"
