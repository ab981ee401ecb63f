"""A project in miniature, made of child processes that share the test database."""

import json
import os
import signal
import time
from collections import Counter

import pytest
from django.db import connection, transaction

from porch_django.db import dialects
from porch_django.db.rows import NewJob
from porch_django.models import Heartbeat, Job
from porch_django.queue.lifecycle import enqueue
from tests.app.models import Note
from tests.waiting import wait_for

NEVER = 3600  # For a lease or a sweep that must not be what saves the test.


def only_on(*vendors):
    return pytest.mark.skipif(connection.vendor not in vendors, reason=f"needs one of {vendors}")


class Site:
    def __init__(self, children, folder, run_dir):
        self.children = children
        self.folder = folder
        self._run_dir = run_dir
        (folder / "journal").touch()

    def manage(self, *args, host=None, env=None, settings="settings", popen=None, **porch):
        """Capitals are keys of PORCH. A `host` has a RUN_DIR of its own, as another machine has."""
        porch.setdefault("RUN_DIR", str(self._run_dir / host if host else self._run_dir))
        env = {"FAULTS_FOLDER": self.folder, "FAULTS_PORCH": json.dumps(porch), **(env or {})}
        module = f"tests.faults.{settings}"
        return self.children.manage(*args, settings=module, env=env, **(popen or {}))

    def runner(self, *args, **options):
        """One process, to signal or freeze by its pid, unless `args` ask for a supervisor."""
        alone = () if {"--processes", "--reload"} & {*args} else ("--processes", 0)
        return self.manage("runjobs", *alone, *args, **options)

    def plain_runner(self, *args, **options):
        """`runjobs` as people start it: a supervisor and its child."""
        return self.manage("runjobs", *args, **options)

    def producer(self, name, count, **options):
        code = f"from tests.faults.app.producer import produce; produce({name!r}, {count})"
        return self.manage("shell", "-v0", "-c", code, **options)

    def events(self, event):
        """Each as its value and the pid that recorded it."""
        lines = (self.folder / "journal").read_text().split("\n")[:-1]
        return [(value, pid) for name, value, pid in map(json.loads, lines) if name == event]

    def values(self, event):
        return [value for value, _ in self.events(event)]

    def starts(self, name):
        """The pids that have started the job of this name."""
        return [pid for value, pid in self.events("start") if value == name]

    def started(self, name, times=1):
        wait_for(lambda: len(self.starts(name)) >= times, what=f"start {times} of {name}")
        return self.starts(name)[times - 1]

    def open(self, gate):
        (self.folder / f"gate-{gate}").touch()

    def set_clock(self, stamp):
        """Move the children's view of the database's clock. Call it first before any starts."""
        (self.folder / "draft").write_text(str(stamp - dialects.current().now()))
        (self.folder / "draft").replace(self.folder / "shift")


def add(kind, names, **arguments):
    """Enqueue a job for each name, in one commit."""
    enqueue.insert_many(NewJob(kind, json.dumps({"name": name, **arguments})) for name in names)


def numbered(count, prefix=""):
    return [f"{prefix}{n}" for n in range(count)]


def notes():
    return Counter(Note.objects.values_list("text", flat=True))


def drained(timeout=60):
    """Wait until every job has succeeded."""
    wait_for(lambda: not Job.objects.exclude(state="failed").exists(), timeout, "the jobs to end")
    assert list(Job.objects.values_list("kind", "errors")) == []


def beating(*runners):
    pids = [runner.pid for runner in runners]
    wait_for(lambda: Heartbeat.objects.filter(pid__in=pids).count() == len(pids), 60, "heartbeats")


def beats_again(runner, times=1):
    beats = Heartbeat.objects.filter(pid=runner.pid).values_list("beat_at", flat=True)
    for _ in range(times):
        last = wait_for(beats.first, what="a heartbeat")
        wait_for(beats.filter(beat_at__gt=last).exists, what="another heartbeat")


def freeze(runner):
    # Holding SQLite's write lock shows that the runner doesn't, which would stop everyone.
    with transaction.atomic():
        runner.signal(signal.SIGSTOP)
        os.waitpid(runner.pid, os.WUNTRACED)


def let_pass(seconds):
    """For a fault that is defined by how long it lasts. Never to wait for something."""
    time.sleep(seconds)
