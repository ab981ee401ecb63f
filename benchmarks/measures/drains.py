"""How fast one worker empties a queue that was filled before it started."""

from collections.abc import Callable
from typing import cast

from django.db import connection

from benchmarks import systems
from benchmarks.measures import Figures
from benchmarks.project import ledger
from benchmarks.project.models import Row
from benchmarks.workers import Worker


def drain(size: int, kind: str) -> Figures:
    queue = systems.current()
    queue.fill(kind, size)
    analyze()
    with Worker(queue.worker(kind)) as worker:
        # huey forgets a job as it takes it, so the last inserts may still be under way.
        rows = 0 if kind == "noop" else size
        rate = time_drain(worker, size, lambda: queue.pending() or Row.objects.count() < rows)
    check_rows(rows)
    return {"rate": rate}


def drain_with_results(size: int) -> Figures:
    queue = cast(systems.KeepsResults, systems.current())
    queue.fill("kept", size)
    analyze()
    with Worker(queue.worker("kept")) as worker:
        rate = time_drain(worker, size, queue.pending)
        # Celery acknowledges a task as it starts, so the last results may still be under way.
        worker.wait_until(lambda: queue.results() == size, f"{size} results to be stored")
    return {"rate": rate}


def drain_waiting(size: int) -> Figures:
    queue = systems.current()
    queue.fill("wait", size)
    analyze()
    with Worker(queue.worker("wait")) as worker:
        rate = time_drain(worker, size, queue.pending)
        return {"rate": rate, "memory": worker.megabytes("VmHWM"), "threads": worker.threads()}


def time_drain(
    worker: Worker,
    size: int,
    pending: Callable[[], bool],
    meanwhile: Callable[[int], None] = lambda n: None,
) -> float:
    """Jobs a second, from the first handler's start until the database shows none unfinished.

    That leaves out the start of the process. `meanwhile` gets the job that is being waited for.
    """
    n = 0

    def moved_on() -> float:
        if n:
            meanwhile(n)
        return ledger.starts[n]

    while n < size:
        worker.wait_until(moved_on, f"job {n} of {size} to run", pause=0.005)
        while n < size and ledger.starts[n]:
            n += 1
    ended = worker.wait_until(lambda: not pending(), "the jobs to be recorded as finished")
    return size / (ended - min(ledger.starts[:size]))


def check_rows(expected: int) -> None:
    if (found := Row.objects.count()) != expected:
        raise RuntimeError(f"Expected {expected} inserted rows, and found {found}.")


def analyze() -> None:
    """Give PostgreSQL's planner the statistics that it would have on a server in use."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
