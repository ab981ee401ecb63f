import json
import os
import random
import signal
from collections import Counter
from contextlib import suppress

import pytest

from porch_django.models import Heartbeat, Job
from porch_django.queue import failures
from porch_django.queue.lifecycle import actions
from tests.faults.site import add, numbered
from tests.waiting import wait_for

KILLS = 4
BATCH = 10
ERRORS = {
    "attempts": "OSError",
    "retry_on": "ValueError",
    "give up": "GiveUp",
    "timeout": "TimeoutError",
    "deaf": "TimeoutError",
    "cancel": "Cancelled",
    "crash": "Crashed",
}


@pytest.mark.slow
@pytest.mark.posix
def test_under_kills_on_failure_follows_each_failure_once_by_every_route(site):
    choose, killed, doomed = random.Random(1), set(), Job.objects.filter(kind="doomed")
    actions.pause("follow_ups")  # So that its rows stay, as the record.

    def doom(route, **columns):
        payload = json.dumps({"name": route, "route": route})
        Job.objects.create(kind="doomed", payload=payload, **columns)

    def victim():
        alive = Heartbeat.objects.exclude(pid__in=killed)
        working = alive.filter(pk__in=Job.objects.values("runner_id"))
        pids = sorted((working or alive).values_list("pid", flat=True))
        return pids and choose.choice(pids)

    def failed_at_least(count):
        actions.cancel(doomed.filter(payload__contains='"cancel"'))
        return doomed.filter(state="failed").count() >= count

    # These two start near their end, since each step costs a process.
    doom("crash", crashes=2, crashes_alone=1)
    doom("deaf", attempts=1, timeout_ms=50)
    site.runner("--processes", 2, SHUTDOWN_GRACE=0.2)
    for kill in range(KILLS):
        wait_for(lambda: Heartbeat.objects.exclude(pid__in=killed).exists())
        mark = doomed.filter(state="failed").count() + choose.randrange(1, 2 * BATCH)
        for route in ("attempts", "retry_on", "give up"):
            add("doomed", numbered(BATCH, f"{kill}-"), route=route)
        doom("timeout", timeout_ms=50)
        doom("cancel")
        wait_for(lambda mark=mark: failed_at_least(mark), what=f"{mark} failures")
        killed.add(pid := wait_for(victim))
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: failed_at_least(doomed.count()), 60)

    def endings(jobs, column):
        return Counter(
            (payload, failures.load(errors)[-1].error.rpartition(".")[2])
            for payload, errors in jobs.values_list("payload", column)
        )

    ended = endings(doomed, "errors")
    assert ended.total() == 2 + KILLS * (3 * BATCH + 2)
    assert endings(Job.objects.filter(kind="follow_up"), "cause") == ended
    assert {(json.loads(payload)["route"], error) for payload, error in ended} >= {*ERRORS.items()}
