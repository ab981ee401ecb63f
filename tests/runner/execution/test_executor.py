import logging.handlers
import sys
from contextlib import suppress
from contextvars import ContextVar

import pytest
from django.db import DatabaseError
from django.utils import timezone, translation

from porch_django import signals
from porch_django.db import dialects
from porch_django.jobs import GiveUp, Snooze, current, enqueue, job
from porch_django.models import Job
from porch_django.queue import failures
from porch_django.queue.definitions.options import default_backoff
from porch_django.queue.lifecycle import actions, recover
from porch_django.runner.execution import verdicts
from porch_django.support import clock
from porch_django.testing import drain
from tests.app.models import Note
from tests.queue.helpers import claim, execute

pytestmark = pytest.mark.django_db


def raising(error, **options):
    @job("raising", **options)
    def handler():
        Note.objects.create()
        raise error

    return handler


def run():
    """Run what is due, and return the one row that is left with its delay in seconds."""
    now = dialects.current().now()
    drain(raise_errors=False)
    row = Job.objects.get()
    return row, (row.not_before - now) / 1000


def test_failures_back_off_until_the_attempts_run_out():
    raising(OSError("boom"), max_attempts=3, backoff=lambda attempts: 100 * attempts).enqueue()
    for attempt in (1, 2):
        row, delay = run()
        assert (row.state, row.attempts, delay // 100) == ("waiting", attempt, attempt)
        actions.run_now(Job.objects.all())
    row, _ = run()
    assert (row.state, row.attempts) == ("failed", 3)
    history = failures.load(row.errors)
    assert [(f.attempt, str(f)) for f in history] == [(n, "OSError: boom") for n in (1, 2, 3)]
    assert "in handler" in history[0].traceback
    with clock.shifted(10**10):
        assert drain() == 0


@pytest.mark.parametrize(("attempts", "most"), [(1, 2), (5, 32), (12, 3600), (10**9, 3600)])
def test_the_default_backoff_doubles_up_to_an_hour_with_jitter(attempts, most):
    delays = {default_backoff(attempts) for _ in range(20)}
    assert len(delays) > 1
    assert most * 0.85 <= min(delays) <= max(delays) <= most


@pytest.mark.parametrize(
    "backoff", [lambda n: 1 / 0, lambda n: "soon", lambda n: -1, lambda n: 2.0**n, sys.exit]
)
def test_a_backoff_that_misbehaves_at_attempt_1000_gives_way_to_the_default(backoff):
    raising(OSError(), max_attempts=2000, backoff=backoff).enqueue()
    Job.objects.update(attempts=999)
    row, delay = run()
    assert row.attempts == 1000
    assert 3000 < delay < 3700


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error",
    [OSError("a\0b"), OSError("\ud800😀"), OSError("x" * 10**7), Unprintable(), SystemExit(3)],
    ids=["nul", "surrogate", "huge", "unprintable", "exit"],
)
def test_any_error_is_recorded_within_bounds(error, monkeypatch):
    # Kept from pytest's report, in which xdist can't send a lone surrogate.
    log = logging.handlers.BufferingHandler(capacity=10)
    monkeypatch.setattr(logging.getLogger(verdicts.__name__), "handlers", [log])
    monkeypatch.setattr(logging.getLogger(verdicts.__name__), "propagate", False)
    raising(error).enqueue()
    row, _ = run()
    (failure,) = failures.load(row.errors)
    assert failure.error.endswith(type(error).__name__)
    assert failure.traceback.splitlines()[1].endswith("in handler")
    assert len(row.errors) < 12_000
    assert b"\0" not in (failure.message + failure.traceback).encode()
    assert len(log.buffer[0].getMessage()) < 500


def test_only_the_latest_errors_are_kept():
    raising(OSError(), max_attempts=15, backoff=0).enqueue()
    assert [f.attempt for f in failures.load(run()[0].errors)] == list(range(6, 16))


def test_snooze_spends_no_attempt():
    raising(Snooze(100)).enqueue()
    row, delay = run()
    assert (row.state, row.attempts, row.errors, delay // 100) == ("waiting", 0, None, 1)


def test_give_up_fails_at_once():
    raising(GiveUp("no such order")).enqueue()
    row, _ = run()
    assert (row.state, str(failures.load(row.errors)[0])) == ("failed", "GiveUp: no such order")


@pytest.mark.parametrize("payload", ["{oops", "[1]"])
def test_a_bad_payload_fails_its_job_with_the_reason(payload):
    good = job("good")(lambda: None)
    Job.objects.create(kind="good", payload=payload)
    good.enqueue()
    row, _ = run()
    assert row.state == "failed"
    assert "JSON" in failures.load(row.errors)[0].message


def test_a_changed_signature_is_a_failed_attempt_that_names_the_arguments():
    job("changed")(lambda new: None)
    enqueue("changed", {"old": 1, "older": 2})
    row, _ = run()
    assert (row.state, row.attempts) == ("waiting", 1)
    assert "missing 'new'; unexpected 'old', 'older'" in failures.load(row.errors)[0].message


def test_a_row_under_an_old_kind_runs():
    enqueue("old")
    job("new", aliases="old")(lambda: Note.objects.create(text=current().kind))
    drain()
    assert Note.objects.get().text == "new"


def test_a_coroutine_that_was_never_awaited_is_no_success():
    async def inner():
        pass

    job("wrapped")(lambda: inner()).enqueue()
    with pytest.raises(TypeError, match="sync decorator"):
        drain()


def test_each_job_starts_with_a_clean_context():
    variable, seen = ContextVar("variable", default="clean"), []

    @job
    def dirty():
        seen.append(
            (variable.get(), translation.get_language(), timezone.get_current_timezone_name())
        )
        variable.set("dirty")
        translation.activate("de")
        timezone.activate("Asia/Tokyo")

    dirty.enqueue_many([{}, {}])
    drain()
    assert seen == [("clean", "en-us", "UTC")] * 2


def test_current_outside_a_job_says_what_to_do():
    with pytest.raises(RuntimeError, match="drain"):
        current()


class TestAtomic:
    @pytest.mark.parametrize("error", [OSError(), Snooze(60), GiveUp("no")])
    def test_writes_roll_back_unless_the_job_succeeds(self, error):
        raising(error, atomic=True).enqueue()
        run()
        assert not Note.objects.exists()

    def test_a_swallowed_database_error_is_no_success(self):
        @job(atomic=True)
        def careless():
            note = Note.objects.create()
            with suppress(DatabaseError):
                Note.objects.create(pk=note.pk)

        careless.enqueue()
        row, _ = run()
        assert "marked for rollback" in failures.load(row.errors)[0].message

    def test_writes_roll_back_if_the_claim_was_lost(self, caplog):
        ref = job("write", atomic=True)(lambda: Note.objects.create()).enqueue()
        (old,) = claim()
        recover.release(dialects.current(), 1, [ref.id], recover.CRASH)
        claim(runner_id=2)
        execute(old)
        assert (Note.objects.count(), Job.objects.get().runner_id) == (0, 2)
        assert "Refused the late outcome" in caplog.text


@pytest.mark.parametrize("error", [None, OSError, SystemExit])
def test_signals_tell_the_story_and_a_failing_receiver_changes_nothing(error):
    heard = []

    @job(max_attempts=2, backoff=0)
    def divide(by):
        return 6 // by

    def receiver(signal, sender, job, value=None, exception=None, final=None):
        heard.append((names[signal], sender, job.attempt, value, type(exception).__name__, final))
        if error:
            raise error

    names = {signals.job_started: "start", signals.job_succeeded: "ok", signals.job_failed: "fail"}
    for signal in names:
        signal.connect(receiver, sender=divide)
    divide.enqueue_many([{"by": 2}, {"by": 0}])
    row, _ = run()
    for signal in names:
        signal.disconnect(receiver, sender=divide)
    assert row.attempts == 2
    assert [entry for entry in heard if entry[0] != "start"] == [
        ("ok", divide, 1, 3, "NoneType", None),
        ("fail", divide, 1, None, "ZeroDivisionError", False),
        ("fail", divide, 2, None, "ZeroDivisionError", True),
    ]
    assert [entry[2] for entry in heard if entry[0] == "start"] == [1, 1, 2]
