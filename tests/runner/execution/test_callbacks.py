"""The app's code that runs around a handler: callbacks, signal receivers and imports."""

import threading
import time

import pytest
from django.db import transaction

from porch_django import signals
from porch_django.jobs import GiveUp, current, enqueue, job
from porch_django.models import Heartbeat, Job
from porch_django.queue.attempts import current_attempt
from porch_django.queue.definitions import registry
from porch_django.testing import drain
from tests.waiting import wait_for


@pytest.fixture
def hear():
    connected = []

    def connect(signal, receiver, sender):
        connected.append((signal, receiver, sender))
        signal.connect(receiver, sender=sender)

    yield connect
    for signal, receiver, sender in connected:
        signal.disconnect(receiver, sender=sender)


@pytest.mark.parametrize("where", ["job_started", "on_commit", "job_succeeded", "job_failed"])
def test_slow_code_around_an_atomic_job_holds_up_no_job_and_no_heartbeat(
    start_runner, configure, hear, where
):
    configure(LEASE=1)
    inside, free, others = threading.Event(), threading.Event(), []

    def dawdle(**kwargs):
        inside.set()
        free.wait(120)

    @job("slow", atomic=True)
    def slow():
        if where == "on_commit":
            transaction.on_commit(dawdle)
        if where == "job_failed":
            raise GiveUp

    other = job("other", atomic=True)(lambda: others.append(1))
    if where != "on_commit":
        hear(getattr(signals, where), dawdle, slow)
    slow.enqueue()
    start_runner()
    try:
        wait_for(inside.is_set)
        last = wait_for(Heartbeat.objects.first).beat_at
        other.enqueue()
        wait_for(lambda: others)
        wait_for(Heartbeat.objects.filter(beat_at__gt=last).exists)
    finally:
        free.set()
    wait_for(lambda: not Job.objects.exclude(state="failed").exists())


def test_a_callback_that_lingers_is_logged_and_not_told_that_its_job_was_cancelled(
    start_runner, configure, caplog
):
    configure(LEASE=1, STUCK_AFTER=0.2)
    told = []

    def linger():
        wait_for(lambda: "has not returned" in caplog.text)
        told.append(current().cancelled)

    job("slow", atomic=True)(lambda: transaction.on_commit(linger)).enqueue()
    start_runner()
    assert wait_for(lambda: told) == [False]
    assert caplog.text.count("has not returned") == 1


@pytest.mark.parametrize("atomic", [True, False])
def test_the_timeout_covers_callbacks_and_not_receivers(transactional_db, hear, atomic):
    left = []

    def note(**kwargs):
        left.append(current_attempt.get().deadline - time.monotonic())

    handler = job("timed", atomic=atomic, timeout=600)(lambda: transaction.on_commit(note))
    hear(signals.job_succeeded, note, handler)
    handler.enqueue()
    drain()
    assert [seconds > 600 for seconds in left] == [False, True]


def test_a_callback_that_fails_after_the_commit_changes_no_outcome(transactional_db, hear, caplog):
    values = []

    @job("write", atomic=True)
    def write():
        transaction.on_commit(lambda: 1 / 0)
        return 42

    hear(signals.job_succeeded, lambda value, **kwargs: values.append(value), write)
    write.enqueue()
    assert drain() == 1
    assert (values, Job.objects.count()) == ([42], 0)
    assert "on_commit callback failed" in caplog.text


def test_a_slow_import_holds_up_no_heartbeat(start_runner, configure, monkeypatch):
    configure(LEASE=1)
    inside, free = threading.Event(), threading.Event()

    def find(kind):
        inside.set()
        free.wait(120)

    monkeypatch.setitem(registry.finders, "lazy:", find)
    start_runner()
    wait_for(Heartbeat.objects.first)
    enqueue("lazy:job")
    try:
        wait_for(inside.is_set)
        wait_for(Heartbeat.objects.filter(beat_at__gt=Heartbeat.objects.get().beat_at).exists)
    finally:
        free.set()
