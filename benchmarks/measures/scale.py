"""porch's drain as the table, the number of kinds and the number of runners grow."""

import math
import time
from contextlib import ExitStack

from django.db import connection, transaction

from benchmarks.measures import Figures
from benchmarks.measures.drains import analyze, time_drain
from benchmarks.project.models import Row
from benchmarks.systems import porch
from benchmarks.workers import Worker
from porch_django.models import Heartbeat, Pause


def behind_blocked_rows(size: int, rows: int) -> Figures:
    """A quarter each: not yet due, failed, of an unknown kind, and in a paused queue."""
    Pause.objects.create(queue="paused")
    Row.objects.bulk_create(Row(number=n) for n in range(math.isqrt(rows // 4)))
    tomorrow = int(time.time() + 86_400) * 1000
    for columns in (
        ("noop", tomorrow, "waiting", "default"),
        ("noop", 0, "failed", "default"),
        ("unknown", 0, "waiting", "default"),
        ("noop", 0, "waiting", "paused"),
    ):
        with connection.cursor() as cursor:
            cursor.execute(
                "INSERT INTO wf_jobs (kind, not_before, state, queue, payload) "
                "SELECT %s, %s, %s, %s, '{}' FROM bench_row a, bench_row b",
                columns,
            )
    last_blocked = porch.last_id()
    porch.fill("noop", size)
    analyze()
    with Worker(porch.worker("noop")) as worker:
        return {"rate": time_drain(worker, size, lambda: porch.last_id() > last_blocked)}


def fifty_kinds(size: int) -> Figures:
    """The kinds alternate job by job, as they do when many views enqueue."""
    rows = [(f"kind{n % 50}", f"queue{n % 10}", f'{{"n":{n}}}') for n in range(size)]
    with transaction.atomic(), connection.cursor() as cursor:
        for batch in (rows[first : first + 300] for first in range(0, size, 300)):
            values = ", ".join(["(%s, %s, %s)"] * len(batch))
            cursor.execute(
                f"INSERT INTO wf_jobs (kind, queue, payload) VALUES {values}",
                [value for row in batch for value in row],
            )
    analyze()
    with Worker(porch.worker("noop")) as worker:
        return {"rate": time_drain(worker, size, porch.pending)}


def backlog(size: int) -> Figures:
    porch.fill("noop", size)
    analyze()
    samples: dict[int, float] = {}
    with Worker(porch.worker("noop")) as worker:

        def sample(n: int) -> None:
            # Not the whole resident size, which would count the ledger as it fills.
            samples[n] = worker.megabytes("RssAnon")

        rate = time_drain(worker, size, porch.pending, sample)
        sample(size)
    first_tenth = max(size // 10, min(samples))
    early = max(mb for n, mb in samples.items() if n <= first_tenth)
    return {"rate": rate, "early heap": early, "heap": max(samples.values())}


def runners(size: int, count: int) -> Figures:
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(porch.worker("sleep"))) for _ in range(count)]
        workers[0].wait_until(lambda: Heartbeat.objects.count() == count, "the runners", 0.05)
        porch.fill("sleep", size)
        rate = time_drain(workers[0], size, porch.pending)
    return {"rate": rate, "each": rate / count}
