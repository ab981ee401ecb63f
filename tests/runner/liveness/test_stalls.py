import time

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from porch_django.jobs import job
from porch_django.models import Heartbeat, Job
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.queue.lifecycle.claim import Dispatcher
from tests.runner.helpers import settled
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

LEASE = 1


@pytest.fixture(autouse=True)
def short_lease(start_runner, configure):
    configure(LEASE=LEASE)


def stalls_with(stall):
    runner = wait_for(Heartbeat.objects.filter(stall=stall).first, 20, f"the stall {stall}")
    with pytest.raises(CommandError):
        call_command("porch", "health")
    return runner.stall_detail


def recovers():
    settled()
    wait_for(Heartbeat.objects.filter(stall=None).exists)


def stays_healthy(caplog):
    wait_for(Heartbeat.objects.exists)
    time.sleep(2.5 * LEASE)
    assert "stalled" not in caplog.text
    wait_for(lambda: Diagnosis.take().live, 5)


def test_every_thread_past_its_timeout_is_a_stall(start_runner, gate):
    job("hang", timeout=0.01, max_attempts=1)(lambda: gate.wait()).enqueue_many([{}, {}])
    start_runner(threads=2)
    assert stalls_with("timeouts").count("hang #") == 2
    gate.set()
    recovers()


def test_a_loop_that_fails_at_every_step_is_a_stall_and_no_outage(
    start_runner, monkeypatch, caplog
):
    job("mail")(lambda: None).enqueue()
    with monkeypatch.context() as patch:
        patch.setattr(Dispatcher, "poll", lambda *args: 1 / 0)
        start_runner()
        assert stalls_with("loop") == "ZeroDivisionError: division by zero"
    recovers()
    assert caplog.text.count("failed to run its loop") == 1
    assert "can't use the database" not in caplog.text


def test_a_loop_that_hangs_is_a_stall(start_runner, monkeypatch, gate):
    poll = Dispatcher.poll

    def hang(dispatcher, db):
        with dispatcher._importing():  # Without SQLite's write lock, as the app's code would.
            gate.wait()
        return poll(dispatcher, db)

    monkeypatch.setattr(Dispatcher, "poll", hang)
    start_runner()
    assert stalls_with("loop") is None
    gate.set()
    recovers()


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no row locks.")
def test_due_jobs_that_a_transaction_has_locked_are_a_stall(start_runner):
    job("mail")(lambda: None).enqueue()
    with transaction.atomic():
        Job.objects.select_for_update().get()
        start_runner()
        stalls_with("unclaimed")
    recovers()


@pytest.mark.parametrize("async_jobs", [None, 1, 5])
def test_a_blocked_event_loop_is_a_stall_once_async_jobs_wait(start_runner, gate, async_jobs):
    started = []

    @job
    async def block():
        started.append(1)
        gate.wait()

    block.enqueue()
    start_runner(async_jobs=async_jobs)
    wait_for(lambda: started)
    block.enqueue()
    stalls_with("event_loop")
    gate.set()
    recovers()


def test_idle_runners_and_long_jobs_are_no_stall(start_runner, gate, caplog):
    job("late", timeout=0.01, max_attempts=1, priority=1)(lambda: gate.wait()).enqueue()
    job("long")(lambda: gate.wait()).enqueue_many([{}] * 3)
    start_runner(threads=2)
    start_runner(queues="empty")
    stays_healthy(caplog)


def test_a_long_atomic_job_is_no_stall_though_it_has_sqlites_write_lock(start_runner, gate, caplog):
    job("long", atomic=True)(lambda: gate.wait()).enqueue()
    start_runner()
    stays_healthy(caplog)
