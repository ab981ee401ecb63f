import time

from porch_django.jobs import current, job
from porch_django.models import Heartbeat, Job, Rollup
from porch_django.queue import pruning
from porch_django.queue.lifecycle import actions
from tests.runner.helpers import last_error, settled
from tests.waiting import wait_for


def test_a_chore_that_never_ends_holds_up_no_heartbeat(start_runner, configure, monkeypatch, gate):
    def prune(db, now):
        while not gate.wait(0.01):  # On SQLite, with the write lock.
            db.now()

    configure(LEASE=0.5)
    monkeypatch.setattr(pruning, "prune", prune)
    start_runner()
    for _ in range(4):
        last = wait_for(Heartbeat.objects.first).beat_at
        wait_for(Heartbeat.objects.filter(beat_at__gt=last).exists, 10)


def test_a_chore_that_fails_holds_up_no_other(start_runner, configure, monkeypatch, caplog):
    @job
    def until_cancelled():
        while not current().cancelled:
            time.sleep(0.005)

    configure(LEASE=1)
    monkeypatch.setattr(pruning, "prune", lambda db, now: db.run("DELETE FROM no_such_table"))
    until_cancelled.enqueue()
    start_runner()
    wait_for(Job.objects.filter(state="running").exists)
    actions.cancel(Job.objects.all())
    assert "Cancelled" in last_error()
    wait_for(lambda: "failed to prune old records" in caplog.text)
    assert "no_such_table" in caplog.text
    assert "can't use the database" not in caplog.text


def test_statistics_of_many_kinds_are_all_written(start_runner):
    for n in range(50):
        job(f"kind{n}")(lambda: None).enqueue()
    runner = start_runner()
    settled()
    assert runner.stop()
    assert list(Rollup.objects.values_list("succeeded", flat=True)) == [1] * 50
