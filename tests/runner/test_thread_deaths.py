"""A runner that loses one of its own threads stops as a whole, and says so."""

import re
import threading
from pathlib import Path

import pytest

from porch_django import runner
from porch_django.jobs import job
from porch_django.models import Heartbeat, Job
from porch_django.runner.claiming.actor import Actor
from porch_django.runner.claiming.timer import Timer
from porch_django.runner.config import RunnerConfig
from porch_django.runner.execution import event_loop
from porch_django.runner.execution.prefetch import Prefetch
from porch_django.runner.execution.sync_threads import SyncThreads
from porch_django.runner.instance import RunnerInstance
from porch_django.runner.liveness.heartbeat import HeartbeatThread
from porch_django.runner.liveness.housekeeper import Housekeeper
from porch_django.wake import notify, sockets
from tests.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def die(*args):
    raise SystemExit("out of the blue")  # Python reports no thread that ends this way.


@pytest.fixture
def start():
    started = []

    def start(threads=1, **options):
        ended = threading.Event()
        started.append(RunnerInstance(RunnerConfig.of(threads=threads, **options), ended.set))
        started[-1].start()
        return started[-1], ended

    yield start
    for instance in started:
        instance.stop(20)


def assert_broke_down(instance, ended, thread, caplog):
    assert ended.wait(20)
    wait_for(lambda: f"its thread {thread} has died" in caplog.text)
    assert "out of the blue" in caplog.text
    assert instance.stopping
    assert instance.stop(20)
    with pytest.raises(SystemExit, match="1"):
        instance.stop_or_exit(0)


@pytest.mark.parametrize(
    ("thread", "owner", "method"),
    [
        ("porch-actor", Actor, "_step"),
        ("porch-heartbeat", HeartbeatThread, "_beat"),
        ("porch-housekeeper", Housekeeper, "_step"),
        ("porch-timer", Timer, "_wait"),
        ("porch-sync-0", SyncThreads, "_serve"),
        ("porch-socket", sockets.Listener, "_run"),
        ("porch-listen", notify.Listener, "_run"),
    ],
)
def test_the_runner_stops_with_any_of_its_threads(
    start, monkeypatch, caplog, thread, owner, method
):
    job("later")(lambda: None).using(delay=600).enqueue()
    monkeypatch.setattr(owner, method, die)
    assert_broke_down(*start(async_jobs=1), thread, caplog)


def test_a_dead_workers_claim_is_handed_back_uncharged(start, monkeypatch, caplog):
    job("work")(lambda: None).enqueue()
    monkeypatch.setattr(Prefetch, "note", die)
    assert_broke_down(*start(), "porch-worker-0", caplog)
    assert Job.objects.values_list("state", "attempts", "crashes").get() == ("waiting", 0, 0)


def test_a_job_that_outlives_the_actor_keeps_its_claim_and_its_outcome(start, monkeypatch, caplog):
    began, release = threading.Event(), threading.Event()
    job("work")(lambda: began.set() or release.wait(20)).enqueue()
    instance, ended = start()
    assert began.wait(20)
    monkeypatch.setattr(Actor, "_step", die)
    instance.poke()
    assert ended.wait(20)
    assert not instance.stop(0)
    release.set()
    assert_broke_down(instance, ended, "porch-actor", caplog)
    assert not Job.objects.exists()
    assert not Heartbeat.objects.exists()


def test_no_outcome_waits_for_the_last_job_to_outlive_the_actor(start, monkeypatch):
    began, releases = [], [threading.Event(), threading.Event()]
    work = job("work")(lambda n: began.append(n) or releases[n].wait(60))
    work.enqueue(0)
    last = work.enqueue(1)
    instance, ended = start(threads=2)
    wait_for(lambda: len(began) == 2)
    monkeypatch.setattr(Actor, "_step", die)
    instance.poke()
    assert ended.wait(20)
    releases[0].set()
    wait_for(lambda: [*Job.objects.values_list("pk", "state")] == [(last.id, "running")])
    releases[1].set()


def test_the_shared_event_loop_takes_every_runner_with_it(start, monkeypatch, caplog):
    def fail(self):
        raise OSError("out of the blue")

    first, second = start(), start()
    monkeypatch.setattr(event_loop, "started", None)
    with monkeypatch.context() as patch:
        patch.setattr(event_loop.EventLoop, "_run", fail)
        dead = event_loop.get()
        assert_broke_down(*first, "porch-loop", caplog)
    assert_broke_down(*second, "porch-loop", caplog)
    assert wait_for(lambda: event_loop.get() is not dead)


def test_a_runner_starts_no_thread_outside_its_group():
    folder = Path(runner.__file__).parent
    sources = [*folder.rglob("*.py"), *folder.parent.glob("wake/*.py")]
    # Those belong to the supervisor and its link to a child, which outlive any runner.
    sources = [path for path in sources if path.parent.name != "process"]
    lines = [line for path in sources for line in path.read_text().splitlines()]
    bare = [line for line in lines if re.search(r"threading\.(Thread|Timer)\(", line)]
    assert [line for line in bare if "porch-stop" not in line] == []
