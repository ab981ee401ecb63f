"""Rows in every condition that an operator can meet."""

import itertools

from porch_django.db import dialects
from porch_django.models import Heartbeat, Job, KeptResult, Limit, Pause, Rollup
from porch_django.queue import failures

MINUTE = 60_000
_runner_ids = itertools.count(1)


def now():
    return dialects.current().now()


def runner(*, silent_for=0, **columns):
    defaults = {"host": "web-1", "pid": 4021, "threads": 4, "kinds": {"mail": None}}
    return Heartbeat.objects.create(
        **{"id": next(_runner_ids), "lease_ms": 10 * MINUTE, **defaults, **columns},
        started_at=now() - 180 * MINUTE,
        beat_at=now() - silent_for,
    )


def waiting(kind="mail", **columns):
    return Job.objects.create(**{"kind": kind, "payload": "{}", **columns})


def running(on, kind="mail", *, since=0, progress=None, **columns):
    claim = {"state": "running", "runner_id": on and on.pk, "claim": 1}
    job = waiting(kind, **{**claim, "started_at": now() - since, **columns})
    if progress:
        on.progress = {on.progress_key(job.pk, job.claim): progress}
        on.save()
    return job


def errors(message, traceback="Traceback (most recent call last): ..."):
    return failures.append(None, failures.Failure("builtins.OSError", message, traceback, 1, now()))


def failed(kind="mail", message="no route to host", **columns):
    return waiting(kind, **{"state": "failed", "attempts": 3, "errors": errors(message), **columns})


def result(**columns):
    defaults = {"result_id": f"r{KeptResult.objects.count()}", "kind": "mail", "payload": "{}"}
    fixed = {"queue": "default", "priority": 0, "attempts": 0, "enqueued_at": 1, "finished_at": 9}
    return KeptResult.objects.create(**{**defaults, **fixed, "status": "succeeded", **columns})


def rollup(kind):
    Rollup.objects.create(minute=now() - MINUTE, kind=kind, succeeded=1200, total_seconds=60)


def many(count, **columns):
    """The ids of so many new jobs, newest first."""
    columns = {"kind": "mail", "payload": "{}", **columns}
    Job.objects.bulk_create(Job(**columns) for _ in range(count))
    return list(Job.objects.order_by("-pk").values_list("pk", flat=True)[:count])


def one_of_each():
    """A job of every status, by that status."""
    live, gone = runner(), runner(silent_for=11 * MINUTE, host="web-2")
    Pause.objects.get_or_create(queue="imports")
    Limit.objects.get_or_create(id=7, kind="mail", rule="rate")
    return {
        "unserved": waiting("renamed"),
        "abandoned": running(gone),
        "overrun": running(live, since=6 * MINUTE),
        "overdue": waiting(due_at=now() - 6 * MINUTE),
        "failed": failed(),
        "running": running(live),
        "due": waiting(),
        "scheduled": waiting(not_before=now() + 4 * MINUTE + 50_000),
        "held": waiting(limit_id=7, due_at=now() - 60 * MINUTE),
        "paused": waiting(queue="imports", due_at=now() - 60 * MINUTE),
    }
