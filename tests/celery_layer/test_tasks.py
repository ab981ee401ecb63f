"""What is porch's own about a task. What it shares with Celery is in test_against_celery."""

import pickle
import re
from datetime import timedelta
from unittest import mock
from uuid import UUID

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils import timezone

from porch_django import steps
from porch_django.celery import AsyncResult, Task, shared_task
from porch_django.jobs import Batch, Rate, Snooze, current, job
from porch_django.models import Job, KeptResult
from porch_django.queue.definitions import registry
from porch_django.testing import drain, enqueued
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db


@pytest.fixture
def add():
    return shared_task(name="add")(lambda x, y=0: x + y)


def test_a_task_commits_with_the_callers_write(add):
    with transaction.atomic():
        add.delay(1)
        add.delay_on_commit(2)
        transaction.set_rollback(True)
    add.delay_on_commit(3, y=4)
    assert enqueued(add) == [{"x": 3, "y": 4}]


def test_a_mock_of_apply_async_sees_what_celery_would_give_it(add):
    with mock.patch.object(add, "apply_async") as apply_async:
        add.delay(1, y=2)
    apply_async.assert_called_once_with((1,), {"y": 2})
    assert pickle.loads(pickle.dumps(add)) is add


def test_a_failing_task_runs_once_even_for_a_lost_connection():
    @shared_task
    def fail():
        raise ConnectionError("down")

    result = fail.delay()
    assert drain(until=timezone.now() + timedelta(days=1), raise_errors=False) == 1
    assert (Job.objects.get().state, repr(result.result)) == ("failed", "ConnectionError('down')")


def test_backoff_doubles_up_to_its_limit():
    waits = []

    class Noting(Task):
        autoretry_for = (ZeroDivisionError,)

        def on_retry(self, exc, task_id, args, kwargs, einfo):
            waits.append(einfo.exception.when)

    options = {"retry_backoff": 100, "retry_backoff_max": 300, "retry_jitter": False}
    result = shared_task(base=Noting, name="divide", **options)(lambda: 1 / 0).delay()
    assert drain(until=timezone.now() + timedelta(seconds=250), raise_errors=False) == 2
    assert result.state == "RETRY"
    drain(until=timezone.now() + timedelta(hours=1), raise_errors=False)
    assert (waits, result.state) == ([100, 200, 300], "FAILURE")


def test_a_job_takes_over_the_waiting_rows_of_a_task(app, add):
    before = add.delay(1, 2)
    del registry._definitions["add"]
    job("add")(lambda x, y: x * y)
    after = app.send_task("add", [3, 4])
    drain()
    assert (before.get(), after.get()) == (2, 12)


def test_an_ignored_result_is_not_stored_and_its_id_still_revokes(add):
    kept, revoked = (add.apply_async([n], ignore_result=True) for n in (1, 2))
    AsyncResult(UUID(int=Job.objects.earliest("pk").pk)).revoke()
    AsyncResult(revoked.id).revoke()
    assert enqueued(add) == [{"x": 1}]
    drain()
    assert (kept.state, KeptResult.objects.count()) == ("PENDING", 0)


def test_expires_counts_from_the_call(add):
    late, in_time = (add.apply_async([1], countdown=60, expires=n) for n in (30, 90))
    drain(until=timezone.now() + timedelta(seconds=70))
    assert (late.state, in_time.state) == ("REVOKED", "SUCCESS")


def test_get_refuses_to_wait_for_its_own_transaction(add):
    with pytest.raises(RuntimeError, match="until your transaction commits"):
        add.delay(1).get()


def test_the_queue_comes_from_the_call_the_task_the_routes_then_the_default(app, add):
    app.conf.task_routes = {"mail.*": {"queue": "routed"}, re.compile("x"): "by-pattern"}
    routed, own = (shared_task(name=f"mail.{q}", queue=q)(lambda: None) for q in (None, "own"))
    own.apply_async(queue="call"), own.delay(), routed.delay(), app.send_task("xy"), add.delay(1)
    queues = Job.objects.order_by("pk").values_list("queue", flat=True)
    assert list(queues) == ["call", "own", "routed", "by-pattern", "celery"]


@pytest.mark.parametrize(("broker", "order"), [("redis://", [1, 9]), ("amqp://", [9, 1])])
def test_priority_runs_the_way_of_the_broker(app, broker, order):
    ran = []
    task = shared_task(name="note")(lambda n: ran.append(n))
    with pytest.raises(ImproperlyConfigured, match="broker_url"):
        task.apply_async([1], priority=1)
    app.conf.broker_url = broker
    for priority in reversed(order):
        task.apply_async([priority], priority=priority)
    drain()
    assert ran == order


def test_limits_become_the_jobs_own():
    task = shared_task(name="slow", rate_limit="0.5/m", soft_time_limit=5, time_limit=9)(lambda: 1)
    assert (task.definition.options.rate, task.definition.timeout) == (Rate(1, per=120), 5)


def test_a_secret_given_by_position_is_masked():
    @shared_task
    def sign_in(user, password):
        raise ValueError(f"{password} is wrong")

    sign_in.delay("ann", "hunter2-" + "secret")
    drain(raise_errors=False)
    assert "is wrong" in Job.objects.get().errors
    assert "hunter2-secret" not in Job.objects.get().errors


def test_expires_holds_for_retries():
    runs = []

    @shared_task(bind=True, max_retries=None)
    def poll(self):
        runs.append(self.request.retries)
        self.retry(countdown=100)

    result = poll.apply_async(expires=250)
    drain(until=timezone.now() + timedelta(hours=1), raise_errors=False)
    assert (runs, result.state, str(result.info)) == ([0, 1, 2], "REVOKED", "expired")


def test_control_revokes_a_list_and_passes_over_what_names_no_task(app, add):
    results = [add.delay(n) for n in (1, 2, 3)]
    app.control.revoke([results[0].id, None, ""])
    app.control.revoke(results[1].id)
    assert [result.state for result in results] == ["REVOKED", "REVOKED", "PENDING"]


def test_a_test_can_turn_eagerness_on_and_off(app, add, settings):
    app.config_from_object("django.conf:settings", namespace="CELERY")
    with mock.patch.object(app.conf, "task_always_eager", True):
        assert add.delay(1).ready()
        assert app.conf.CELERY_TASK_ALWAYS_EAGER
    assert not add.delay(1).ready()
    settings.CELERY_ALWAYS_EAGER = True
    assert add.delay(1).ready()


def test_porchs_own_eager_mode_runs_a_task_once_its_block_has_succeeded(add, settings):
    settings.PORCH = {**settings.PORCH, "EAGER": True}
    with transaction.atomic():
        result = add.delay(1, 2)
        assert result.state == "PENDING"
    assert result.get() == 3


class Hooked(Task):
    def on_success(self, *args):
        self.hooks.append("on_success")

    def on_retry(self, *args):
        self.hooks.append("on_retry")

    def on_failure(self, *args):
        self.hooks.append("on_failure")

    hooks = ()


def test_a_snooze_is_no_failure_and_no_retry():
    snoozes = [Snooze(60)]

    @shared_task(base=Hooked, hooks=[], bind=True, autoretry_for=(Exception,))
    def wait(self):
        if snoozes:
            raise snoozes.pop()
        return self.request.retries

    result = wait.delay()
    drain()
    assert (result.state, wait.hooks) == ("PENDING", [])
    drain(until=timezone.now() + timedelta(minutes=2))
    assert (result.get(), wait.hooks) == (0, ["on_success"])


def test_a_task_that_returns_at_its_time_limit_has_failed():
    @shared_task(base=Hooked, hooks=[], soft_time_limit=0.001)
    def polite():
        wait_for(lambda: current().cancelled)

    result = polite.delay()
    drain(raise_errors=False)
    assert (type(result.result), polite.hooks) == (TimeoutError, ["on_failure"])


@pytest.mark.parametrize("value", [{1, 2}, {(1, 2): 3}])
def test_a_value_that_cannot_be_stored_fails_only_the_result(value):
    result = shared_task(name="odd")(lambda: value).delay()
    drain()
    assert (type(result.result).__name__, Job.objects.count()) == ("NotStored", 0)


def test_steps_outlast_a_sleep_and_a_retry():
    charged = []

    @shared_task(base=Hooked, hooks=[], bind=True, autoretry_for=(BaseException,))
    def fulfil(self):
        steps.run("charge", charged.append, 1)
        steps.sleep("cool off", 60)
        return 1 / self.request.retries

    result = fulfil.delay()
    drain()
    assert (result.state, fulfil.hooks) == ("PENDING", [])
    drain(until=timezone.now() + timedelta(hours=1), raise_errors=False)
    assert (result.get(), fulfil.hooks, charged) == (1, ["on_retry", "on_success"], [1])


def test_terminate_drops_a_waiting_task_and_asks_a_running_one_to_stop(app, add, caplog):
    @shared_task(bind=True)
    def export(self):
        app.control.revoke(UUID(self.request.id), terminate=True, signal="SIGKILL")
        self.retry(countdown=0)

    waiting, running = add.delay(1), export.delay()
    waiting.revoke(terminate=True)
    assert drain() == 1
    assert (waiting.state, running.state) == ("REVOKED", "REVOKED")
    warnings = [text for text in caplog.messages if "can't be terminated" in text]
    assert warnings == [f"The task {running.id} can't be terminated, so it was asked to stop."]


def test_tasks_join_in_a_batch_as_in_a_chord():
    ran = []
    note = shared_task(name="note")(lambda *args: ran.extend(args))
    Batch.create("notes", [note.prepare(1), note.prepare(2)], on_success=note.prepare("all"))
    drain()
    assert ran == [1, 2, "all"]
