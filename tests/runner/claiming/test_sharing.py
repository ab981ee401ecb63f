"""How a runner shares its threads and its memory among queues."""

import threading
from collections import Counter
from types import SimpleNamespace

import pytest

from porch_django import conf
from porch_django.jobs import job
from porch_django.models import Job
from porch_django.runner.claiming import actor, turns
from porch_django.runner.config import RunnerConfig
from tests.runner.helpers import settled
from tests.waiting import wait_for


def test_usage_counts_jobs_under_way_and_fades(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(turns, "time", clock)
    a, b = (SimpleNamespace(queue=q, definition=SimpleNamespace(is_async=False)) for q in "ab")
    account = turns.Turns(RunnerConfig.of())
    account.note([SimpleNamespace(claim=a, seconds=3600)])
    clock.now = 10
    usage = account.usage([SimpleNamespace(claim=b, began=7)], [("c", 1e6)])
    assert usage == pytest.approx({"a": 2.5e6, "b": 3e6, "c": 1e6}, rel=0.001)


def test_quick_jobs_drain_ahead_of_a_queue_that_has_had_the_threads(
    start_runner, gate, monkeypatch
):
    ran = []
    monkeypatch.setattr(turns.Turns, "_weigh", lambda self, claim, _: 5e9 * (claim.queue == "slow"))
    slow = job("slow", queue="slow")(lambda: (ran.append("slow"), gate.wait(20)))
    slow.enqueue_many([{}] * 5)
    start_runner(threads=1)
    wait_for(lambda: ran)
    job("quick")(lambda: ran.append("quick")).enqueue_many([{}] * 300)
    gate.set()
    settled()
    assert ran == ["slow", *["quick"] * 300, *["slow"] * 4]


def test_a_queue_at_its_limit_leaves_the_other_threads_free(start_runner, gate, configure):
    configure(QUEUE_LIMITS={" Reports": "2"})
    lock, running, most = threading.Lock(), Counter(), Counter()

    @job("report", queue="reports")
    def report():
        with lock:
            running["now"] += 1
            most["ever"] = max(most["ever"], running["now"])
        gate.wait(20)
        with lock:
            running["now"] -= 1

    report.enqueue_many([{}] * 30)
    start_runner(threads=4)
    wait_for(lambda: running["now"] == 2)
    job("mail")(lambda: None).enqueue_many([{}] * 20)
    wait_for(lambda: not Job.objects.filter(kind="mail").exists())
    assert Job.objects.filter(state="running").count() == 2
    gate.set()
    settled()
    assert most["ever"] == 2


@pytest.mark.parametrize("limits", [["a"], {"a": 0}, {"a b": 1}, {1: 1}, {"a": 1, "A": 2}, None])
def test_bad_queue_limits_are_named(settings, limits):
    settings.PORCH = {"QUEUE_LIMITS": limits}
    [problem] = conf.read()[1]
    assert "QUEUE_LIMITS" in problem.message


def test_a_runner_holds_only_so_many_bytes_of_payloads(start_runner, gate, monkeypatch):
    monkeypatch.setattr(actor, "MAX_HELD_BYTES", 500_000)  # Half is kept for one large payload.
    started = []
    handler = job("work")(lambda text: (started.append(1), gate.wait(20)))
    handler.enqueue_many([{"text": "x" * 100_000}] * 12)
    start_runner(threads=8)
    wait_for(lambda: len(started) >= 3)
    assert Job.objects.filter(state="running").count() == 3
    gate.set()
    settled()
    assert len(started) == 12
