import random
import signal

import pytest

from porch_django.models import Heartbeat, Job, Step
from tests.app.models import Note
from tests.faults.site import add, beating, drained, freeze, notes, numbered
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

IMPORTS = ["tests.faults.app.step_jobs"]
FAULTS = ["kill", "freeze", "kill", "kill"]
JOBS = 8
WRITES = 7


def test_under_kills_and_freezes_each_atomic_step_writes_once(site):
    choose, names = random.Random(1), []

    def start():
        return site.runner("--async-jobs", 4, IMPORTS=IMPORTS, LEASE=1.5)

    runners = [start(), start()]
    for n, fault in enumerate(FAULTS):
        beating(*runners)
        mark = Note.objects.count() + choose.randrange(1, JOBS * WRITES)
        for kind in ("workflow", "async_workflow"):
            add(kind, new := numbered(JOBS, f"{kind} {n}-"))
            names += new
        wait_for(lambda mark=mark: Note.objects.count() >= mark)
        busy = Heartbeat.objects.filter(pk__in=Job.objects.values("runner_id"))
        pids = {*busy.values_list("pid", flat=True)}
        victim = choose.choice([runner for runner in runners if runner.pid in pids] or runners)
        if fault == "kill":
            victim.kill()
            runners[runners.index(victim)] = start()
            continue
        own = Heartbeat.objects.filter(pid=victim.pid).values_list("pk", flat=True).first()
        freeze(victim)
        # A row that it had locked stays its own, so one job that moves is enough.
        held = Job.objects.filter(runner_id=own)
        before = held.count()
        wait_for(lambda held=held, before=before: held.count() < max(before, 1), what="a takeover")
        victim.signal(signal.SIGCONT)
    drained()
    assert notes() == {f"{name} {n}": 1 for name in names for n in range(WRITES)}
    assert not Step.objects.exists()


def test_a_stop_takes_a_loop_back_at_once_and_it_goes_on_from_its_place(site):
    texts = numbered(20_000)
    Note.objects.bulk_create(Note(text=text) for text in texts)
    add("walk", ["walk"], slow_from=10_000)
    first = site.plain_runner(IMPORTS=IMPORTS, SHUTDOWN_GRACE=3600)
    wait_for(lambda: len(site.values("item")) > 10_000)
    assert first.stop() == 0
    assert [*Job.objects.values_list("state", "attempts", "crashes")] == [("waiting", 0, 0)]
    site.runner(IMPORTS=IMPORTS)
    drained()
    assert site.values("item") == texts
