"""What a web process sees: the cost of an enqueue, and its own writes during a drain."""

import statistics
import time

from django.db import OperationalError, connection, transaction

from benchmarks.measures import Figures, drains
from benchmarks.project.models import Row
from benchmarks.systems import porch
from benchmarks.workers import Worker
from porch_django.models import Job


def enqueue(size: int, served: bool) -> Figures:
    """One at a time, each poking a runner that either runs them or serves another queue."""
    noop, queue = porch.HANDLERS["noop"], "default" if served else "other"
    with Worker([*porch.worker("noop"), "--queues", queue]) as worker:
        noop.using(queue=queue).enqueue(size)
        worker.wait_until(lambda: not porch.pending(), "the runner to start", pause=0.01)
        began = time.monotonic()
        for n in range(size):
            noop.enqueue(n)
        rate = size / (time.monotonic() - began)
        if served:
            drains.time_drain(worker, size, porch.pending)
        else:
            _check_waiting(size)
    return {"rate": rate}


def enqueue_many(size: int) -> Figures:
    began = time.monotonic()
    porch.fill("noop", size)
    rate = size / (time.monotonic() - began)
    _check_waiting(size)
    return {"rate": rate}


def savepoints(size: int, jobs: bool) -> Figures:
    """One transaction, in which every other savepoint is rolled back."""
    noop, began = porch.HANDLERS["noop"], time.monotonic()
    with transaction.atomic():
        for n in range(size):
            with transaction.atomic():
                if jobs:
                    noop.enqueue(n)
                else:
                    Row.objects.create(number=n)
                transaction.set_rollback(n % 2 == 0)
    rate = size / (time.monotonic() - began)
    (_check_waiting if jobs else drains.check_rows)(size // 2)
    return {"rate": rate}


def _check_waiting(expected: int) -> None:
    if (found := Job.objects.filter(state="waiting").count()) != expected:
        raise RuntimeError(f"Expected {expected} waiting jobs, and found {found}.")


def web_writes(size: int, kind: str) -> Figures:
    """A request's write every 5 ms, while a runner drains the same SQLite file."""
    porch.fill(kind, size)
    waits: list[float] = []
    errors = 0
    # Django's default. With the 20 s that porch advises, no write could time out in this drain.
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA busy_timeout = 5000")

    def write(n: int) -> None:
        nonlocal errors
        began = time.monotonic()
        try:
            with transaction.atomic():
                Row.objects.create(number=n)
        except OperationalError:
            errors += 1
        waits.append((time.monotonic() - began) * 1000)

    with Worker(porch.worker(kind)) as worker:
        rate = drains.time_drain(worker, size, porch.pending, write)
    if not waits:
        raise RuntimeError("The drain was over before the first write. Use a larger --scale.")
    drains.check_rows(len(waits) - errors + (0 if kind == "noop" else size))
    return {
        "rate": rate,
        "writes": len(waits),
        "median": statistics.median(waits),
        "p99": sorted(waits)[len(waits) * 99 // 100],
        "worst": max(waits),
        "errors": errors,
    }
