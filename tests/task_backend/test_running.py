from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from porch_django.jobs import enqueue, job
from porch_django.models import Heartbeat, Job
from porch_django.queue.lifecycle import actions
from porch_django.task_backend import TaskBackend
from porch_django.testing import drain
from tests.app.models import Note
from tests.task_backend import samples
from tests.task_backend.api import BACKEND, TASKS, Status, signals
from tests.waiting import wait_for

BEGUN = [("enqueued", "READY", None), ("started", "RUNNING", None)]


def finished(result):
    wait_for(lambda: result.refresh() or result.is_finished)
    return result


def test_a_runner_runs_sync_and_async_tasks(start_runner):
    start_runner()
    results = [finished(task.enqueue("hello")) for task in (samples.note, samples.anote)]
    assert [result.return_value for result in results] == [None, "hello"]
    assert [result.worker_ids for result in results] == [[str(Heartbeat.objects.get().pk)]] * 2


def test_an_async_task_can_be_cancelled(start_runner, heard):
    samples.sleeping.clear()
    start_runner()
    result = samples.sleep.using(backend="patient").enqueue()
    wait_for(samples.sleeping.is_set)
    actions.cancel(Job.objects.all())
    assert finished(result).errors[0].exception_class.__name__ == "Cancelled"
    assert heard[-1][:2] == ("finished", "FAILED")


@pytest.mark.parametrize("task", [samples.note, samples.anote], ids=["sync", "async"])
def test_signals_follow_a_success(db, heard, task):
    task.enqueue("hello")
    job("plain")(lambda: None).enqueue()
    assert drain() == 2
    assert heard == [*BEGUN, ("finished", "SUCCESSFUL", None)]


def test_a_task_finishes_once_and_with_its_exception_at_hand(db, heard):
    samples.fail.using(backend="patient").enqueue()
    drain(until=timezone.now() + timedelta(days=1), raise_errors=False)
    assert heard == [BEGUN[0], *[BEGUN[1]] * 12, ("finished", "FAILED", ValueError)]


def test_a_receiver_sees_the_outcome_and_cannot_change_it(db):
    seen = []

    def meddle(sender, task_result, **kwargs):
        seen.append((sender, task_result.return_value, bool(task_result.finished_at)))
        raise RuntimeError

    signals.task_finished.connect(meddle)
    try:
        result = samples.echo.enqueue(1)
        drain()
    finally:
        signals.task_finished.disconnect(meddle)
    assert seen == [(TaskBackend, [[1], {}], True)]
    assert finished(result).status == Status.SUCCESSFUL


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("tests.task_backend.samples.plain", "names a function, not a Task"),
        ("tests.task_backend.samples.gone", "can't be imported"),
        ("tests.task_backend.broken.task", "this module is broken"),
        ("tests.__main__.task", "not the path of a Task"),
        ("nodots", "can't be imported"),
        ("..relative", "can't be imported"),
    ],
)
def test_a_path_that_names_no_task_waits_and_blocks_nothing(db, caplog, path, reason):
    enqueue(f"task:{path}")
    samples.echo.enqueue()
    assert drain() == 1
    assert list(Job.objects.values_list("state", "attempts")) == [("waiting", 0)]
    assert not Note.objects.exists()
    assert reason in caplog.text


def test_a_project_without_the_backend_imports_no_stored_path(db, settings, caplog):
    settings.TASKS = {"default": TASKS["immediate"]}
    enqueue("task:tests.task_backend.broken.task")
    assert drain() == 0
    assert "No backend in the TASKS setting is porch's" in caplog.text
    assert "this module is broken" not in caplog.text


def test_a_bad_option_holds_tasks_back(db, settings, caplog):
    samples.echo.enqueue()
    settings.TASKS = {"default": {"BACKEND": BACKEND, "OPTIONS": {"MAX_ATTEMPTS": "many"}}}
    assert drain() == 0
    assert "['MAX_ATTEMPTS'] is 'many'" in caplog.text


def test_a_task_can_be_enqueued_by_name(db):
    enqueue("task:tests.task_backend.samples.note", {"args": ["by name"]})
    drain()
    assert Note.objects.get().text == "by name"


def test_a_payload_of_the_wrong_shape_fails_with_the_reason(db):
    enqueue("task:tests.task_backend.samples.note", {"args": "text"})
    with pytest.raises(ValueError, match='needs a list "args"'):
        drain()
    assert Job.objects.get().state == "failed"


def test_a_database_error_before_the_start_spends_no_attempt(db):
    def refuse_in_the_job(execute, sql, *args):
        if "LIMIT 21" in sql:
            raise OperationalError("gone away")
        return execute(sql, *args)

    result = samples.note.enqueue("once")
    with connection.execute_wrapper(refuse_in_the_job):
        drain()
    assert not Note.objects.exists()
    drain(until=timezone.now() + timedelta(minutes=1))
    assert (finished(result).status, result.attempts) == (Status.SUCCESSFUL, 1)
