"""`retry_on`, `RetryAfter`, `on_failure`, and a timeout for one enqueue."""

import functools
import time
from datetime import timedelta

import pytest
from django.db import InterfaceError, OperationalError
from django.views.decorators.debug import sensitive_variables

from porch_django.db import dialects
from porch_django.jobs import GiveUp, RetryAfter, current, enqueue, job
from porch_django.models import Job
from porch_django.monitoring.diagnosis import Diagnosis, Status
from porch_django.queue import failures
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle import actions, finish, recover
from porch_django.queue.lifecycle.claim import mark_alone
from porch_django.support import clock
from porch_django.testing import drain, enqueued
from tests.admin import rows
from tests.queue.helpers import claim
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db


def raising(error, **options):
    @job("work", **{"backoff": 600, **options})
    def work(order_id=7):
        raise error

    return work


def state():
    drain(raise_errors=False)
    return Job.objects.filter(kind="work").values_list("state", "attempts").get()


@pytest.mark.parametrize(
    ("error", "retried"),
    [
        (ConnectionResetError(), True),
        (ValueError(), False),
        (TimeoutError("the handler's own"), False),
        (RetryAfter(60), True),
        (InterfaceError("connection already closed"), True),
        (OperationalError(2013, "Lost connection to server during query"), True),
        (OperationalError("no such table"), False),
        (ExceptionGroup("", [KeyError(), ConnectionError()]), True),
        (ExceptionGroup("", [KeyError(), ValueError()]), False),
    ],
    ids=repr,
)
def test_retry_on_fails_any_other_error_at_once(error, retried):
    raising(error, retry_on=(ConnectionError, KeyError)).enqueue()
    assert state() == ("waiting" if retried else "failed", 1)


def wait_for_the_timeout():
    while not current().cancelled:
        time.sleep(0.001)


def test_a_timeout_for_one_enqueue_comes_first_and_is_retried_whatever_retry_on_says():
    work = job("work", timeout=600, retry_on=KeyError, backoff=600)(wait_for_the_timeout)
    work.using(timeout=0.01).enqueue()
    assert state() == ("waiting", 1)
    assert "timeout of 0.01 s" in Job.objects.get().errors


def test_a_job_is_stuck_by_its_own_timeout():
    runner = rows.runner()
    late, _ = (rows.running(runner, since=10_000, timeout_ms=ms) for ms in (1000, 60_000))
    assert list(Job.objects.filter(Diagnosis.take().conditions()[Status.OVERRUN])) == [late]


def test_retry_after_sets_the_wait_and_is_bounded_by_the_attempts():
    raising(RetryAfter(90), max_attempts=2).enqueue()
    assert state() == ("waiting", 1)
    assert 80_000 < Job.objects.get().not_before - dialects.current().now() <= 90_000
    with clock.shifted(91_000):
        assert state() == ("failed", 2)


@pytest.mark.parametrize("past", [-0.5, timedelta(seconds=-1)])
def test_a_wait_that_is_over_already_is_no_wait(past):
    @job("work", retry_on=OSError, max_attempts=2)
    def work():
        if current().attempt == 1:
            raise RetryAfter(past)

    work.enqueue()
    drain(raise_errors=False)
    assert not Job.objects.exists()


@pytest.fixture
def alerts():
    return []


@pytest.fixture
def alert(alerts):
    @job("alert", queue="ops")
    def alert(order_id=7):
        alerts.append((order_id, current().cause.error.rpartition(".")[2], current().meta))

    return alert


def depart(departure):
    db = dialects.current()
    recover.release(db, 1, recover.claimed_by(db, 1), departure)


def by_timeout():
    depart(recover.Departure(False, [claim()[0].id]))


def by_crashes():
    for _ in range(2):
        mark_alone(dialects.current(), claim()[0])
        depart(recover.CRASH)


def by_cancel():
    [held] = claim()
    actions.cancel(Job.objects.all())
    failure = failures.Failure.of(failures.Cancelled())
    finish.record(dialects.current(), [Outcome(held, Ending.FAILED, failure=failure)])


@pytest.mark.parametrize(
    ("error", "route", "cause"),
    [
        (OSError(), None, "OSError"),
        (GiveUp(), None, "GiveUp"),
        (None, by_timeout, "TimeoutError"),
        (None, by_crashes, "Crashed"),
        (None, by_cancel, "Cancelled"),
    ],
)
def test_on_failure_is_enqueued_once_by_every_route(alert, alerts, error, route, cause):
    raising(error, max_attempts=1, on_failure=alert).enqueue(8)
    Job.objects.update(meta='{"scope":"a"}')
    if route:
        route()
        assert Job.objects.get(kind="alert").queue == "ops"
    assert state()[0] == "failed"
    assert alerts == [(8, cause, {"scope": "a"})]


@pytest.mark.parametrize(
    ("departure", "columns", "cause", "runs"),
    [
        (lambda pk: recover.CRASH, {"cancelled": True}, "Cancelled", 0),
        (lambda pk: recover.CRASH, {"alone": True, "crashes": 3, "crashes_alone": 1}, "Crashed", 0),
        (lambda pk: recover.Departure(False, [pk]), {"attempts": 19}, "OSError", 1),
    ],
    ids=["cancel", "crash", "timeout"],
)
def test_on_failure_follows_though_the_runner_that_took_over_lacks_the_handler(
    start_runner, alert, alerts, monkeypatch, departure, columns, cause, runs
):
    ran = []

    @job("work", on_failure=alert)
    def work(order_id):
        ran.append(order_id)
        raise OSError

    ref = work.enqueue(8)
    claim()
    Job.objects.update(**columns)
    with monkeypatch.context() as patch:
        patch.setattr(registry, "get", lambda kind: None)
        depart(departure(ref.id))
    actions.run_now(Job.objects.all())
    start_runner()
    wait_for(lambda: alerts and Job.objects.count() == 1, 10)
    assert (alerts, len(ran), Job.objects.get().state) == ([(8, cause, {})], runs, "failed")


def test_on_failure_follows_each_final_failure_and_no_other(alert, alerts):
    raising(OSError(), max_attempts=2, backoff=0, on_failure=alert).enqueue()
    for count in (1, 2):
        assert (state(), len(alerts)) == (("failed", 2), count)
        actions.retry(Job.objects.all())


def test_on_failure_does_not_follow_an_unreadable_payload(alert):
    raising(OSError(), on_failure=alert)
    Job.objects.create(kind="work", payload="{oops")
    assert (state(), Job.objects.count()) == (("failed", 1), 1)


def test_a_late_failure_enqueues_no_callback(alert):
    raising(OSError(), on_failure=alert).enqueue()
    [old] = claim()
    depart(recover.CRASH)
    failure = recover.Failure.of(OSError())
    finish.record(dialects.current(), [Outcome(old, Ending.FAILED, failure=failure)])
    assert enqueued(alert) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"on_failure": print}, "must be a function under @job"),
        (lambda: {"on_failure": job("a")(lambda other: None)}, "same arguments"),
        (lambda: {"on_failure": job("a")(lambda order_id: None)}, "needs a default for 'order_id'"),
        (lambda: {"on_failure": job("a")(lambda **kw: None), "sensitive": True}, "sensitive too"),
        (lambda: {"retry_on": [OSError]}, "retry_on must be"),
        (lambda: {"expires": 0}, "expires must be more than 0"),
    ],
)
def test_a_wrong_option_names_the_handler(options, message):
    with pytest.raises((TypeError, ValueError), match=f"@job on .*work: .*{message}"):
        raising(OSError(), **options())


@pytest.mark.parametrize(
    ("marks", "fix"), [(["note", "local"], "would show 'note'. Give"), ([], "sensitive too")]
)
def test_on_failure_must_mask_what_sensitive_variables_does(marks, fix):
    work = sensitive_variables(*marks)(lambda note: None)
    with pytest.raises(ValueError, match=fix):
        job("work", on_failure=job("bare")(lambda note: None))(work)
    marked = job("marked")(sensitive_variables(*marks[:1])(lambda note: None))
    assert job("work", on_failure=marked)(work).definition.options.on_failure is marked


def test_so_it_must_for_a_name_among_kwargs():
    with pytest.raises(ValueError, match="would show 'note'"):
        job("work", on_failure=job("bare")(lambda **kw: None))(
            sensitive_variables("note")(lambda **kw: None)
        )


def test_an_unknown_option_of_one_enqueue_is_refused():
    with pytest.raises(TypeError, match="no option 'countdown'"):
        enqueue("work", countdown=5)


def logged(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    "callback",
    [
        lambda seen: lambda **arguments: seen.update(arguments),
        lambda seen: lambda amount, order_id: seen.update(order_id=order_id, amount=amount),
        lambda seen: lambda *, order_id, amount: seen.update(order_id=order_id, amount=amount),
        lambda seen: sensitive_variables()(lambda **arguments: seen.update(arguments)),
        lambda seen: logged(lambda amount, order_id: seen.update(order_id=order_id, amount=amount)),
    ],
    ids=["any", "reordered", "keyword-only", "masked", "decorated"],
)
def test_on_failure_gets_a_decorated_handlers_arguments_by_name(callback):
    seen = {}

    @job("charge", on_failure=job("undo")(callback(seen)))
    @logged
    def charge(order_id, amount):
        raise GiveUp

    charge.enqueue(7, 100)
    drain(raise_errors=False)
    assert seen == {"order_id": 7, "amount": 100}
