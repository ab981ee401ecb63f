"""porch under loads that are not one clean queue of one kind."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice

from django.db import connections, transaction

from benchmarks.measures import Figures
from benchmarks.measures.drains import analyze, time_drain
from benchmarks.project import ledger
from benchmarks.systems import porch
from benchmarks.workers import Worker
from porch_django import schedules
from porch_django.db import dialects
from porch_django.models import Heartbeat, Job, Limit, Pause, Schedule
from porch_django.wake import pokes

_LONE_JOBS_APART_SECONDS = 0.05


def _insert(rows: Iterable[tuple[str, str, int, int]]) -> None:
    """Each is a kind, a queue, a due time and the job's number."""
    rows = iter(rows)
    with transaction.atomic():
        while batch := list(islice(rows, 200)):
            values = ", ".join(["(%s, %s, %s, %s)"] * len(batch))
            dialects.current().run(
                f"INSERT INTO wf_jobs (kind, queue, not_before, payload) VALUES {values}",
                [value for row in batch for value in (*row[:3], f'{{"n":{row[3]}}}')],
            )
    analyze()


@contextmanager
def _runner(*options: str, log_queries: bool = False) -> Iterator[Worker]:
    """One that has started."""
    with Worker([*porch.worker("noop"), *options], log_queries=log_queries) as worker:
        worker.wait_until(Heartbeat.objects.exists, "the runner", 0.05)
        yield worker


def _lone_jobs(worker: Worker, numbers: range) -> None:
    for n in numbers:
        porch.enqueue("noop", n)
        worker.wait_for_job(n)
        time.sleep(_LONE_JOBS_APART_SECONDS)


def spread(size: int, queues: int = 1, kinds: int = 1) -> Figures:
    """Both alternate job by job."""
    os.environ["BENCH_KINDS"] = str(kinds)
    _insert((f"many{n % kinds}", f"queue{n % queues}", 0, n) for n in range(size))
    with Worker(porch.worker("noop")) as worker:
        return {"rate": time_drain(worker, size, porch.pending)}


def beside_schedules(size: int, count: int) -> Figures:
    """None of them is due."""
    _set_schedules(count)
    return spread(size)


def ticks(size: int, count: int) -> Figures:
    """`size` of `count` schedules come due together, and each enqueues a job."""
    _set_schedules(count)
    Schedule.objects.filter(name__in=[f"report{n}" for n in range(size)]).update(next_at=0)
    analyze()
    with Worker(porch.worker("noop")) as worker:
        return {"rate": time_drain(worker, size, porch.pending)}


def _set_schedules(count: int) -> None:
    with transaction.atomic():
        for n in range(count):
            schedules.set(f"report{n}", porch.HANDLERS["noop"].prepare(n), every=86_400)


def beside_slow_queue(size: int) -> Figures:
    """Every thread has a 5 s job when the no-ops arrive. The clock starts with the first no-op."""
    porch.slow.enqueue_many({"n": size + n} for n in range(100))
    with Worker(porch.worker("noop")) as worker:
        worker.wait_for_job(size + 3)
        porch.fill("noop", size)
        analyze()
        return {"rate": time_drain(worker, size, Job.objects.filter(queue="default").exists)}


def beside_unserved(size: int, queues: int) -> Figures:
    """Pairs of jobs, since a transaction with more than one makes the runner poll."""
    _insert(("noop", f"customer{n}", 0, 0) for n in range(queues))
    with _runner("--queues", "default") as worker:
        waits = []
        for n in range(0, 2 * size, 2):
            time.sleep(_LONE_JOBS_APART_SECONDS)
            asked = time.monotonic()
            porch.HANDLERS["noop"].enqueue_many([{"n": n}, {"n": n + 1}])
            waits.append((worker.wait_for_job(n) - asked) * 1000)
    return {"median": sorted(waits)[size // 2]}


def large_payloads(size: int, kind: str) -> Figures:
    """Of 1 MB each. Under the rate, one runs and the rest are read to be held."""
    porch.LARGE[kind].enqueue_many({"n": n, "text": "x" * 10**6} for n in range(size))
    with Worker(porch.worker("noop")) as worker:
        unread = Job.objects.filter(limit_id=0)
        worker.wait_until(lambda: not unread.exists(), "every job to be run or held", 0.1)
        return {"memory": worker.megabytes("VmHWM")}


def flood(size: int) -> Figures:
    """`size` jobs come due within a second, and one of another queue a millisecond later."""
    far = dialects.current().now() + 3_600_000
    _insert(("noop", "default", far + n * 1000 // size, n + 1) for n in range(size))
    _insert([("noop", "other", far + 1000, 0)])
    # Moving the rows would take seconds, so the runner's clock is moved to just before them.
    os.environ["BENCH_CLOCK_SHIFT_MS"] = str(shift := far - 5000 - dialects.current().now())
    due = time.monotonic() + (far + 1000 - shift - dialects.current().now()) / 1000
    with Worker(porch.worker("noop")) as worker:
        return {"worst": (worker.wait_for_job(0) - due) * 1000}


def _buffers_read() -> int:
    time.sleep(1.5)  # A session reports what it has read about once a second.
    [(count,)] = dialects.current().rows(
        "SELECT heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit "
        "FROM pg_statio_user_tables WHERE relname = 'wf_jobs'"
    )
    return int(count)


def under_old_snapshot(size: int, passed: int) -> Figures:
    """PostgreSQL's reads for lone jobs, after `passed` jobs that it can't yet clear away."""
    with closing(connections.create_connection("default")) as dump, dump.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SELECT COUNT(*) FROM wf_jobs")
        porch.fill("noop", passed)
        analyze()
        with Worker(porch.worker("noop")) as worker:
            time_drain(worker, passed, porch.pending)
            _lone_jobs(worker, range(passed, passed + 30))
            before = _buffers_read()
            _lone_jobs(worker, range(passed + 30, passed + 30 + size))
            return {"buffers": (_buffers_read() - before) / size}


def idle_runners(size: int, count: int) -> Figures:
    """Every query counts, the heartbeats and sweeps too."""
    with ExitStack() as stack:
        arguments = [*porch.worker("noop"), "--processes", "0"]
        workers = [stack.enter_context(Worker(arguments, log_queries=True)) for _ in range(count)]
        workers[0].wait_until(lambda: Heartbeat.objects.count() == count, "the runners", 0.05)
        _lone_jobs(workers[0], range(10))
        before = sum(worker.queries() for worker in workers)
        _lone_jobs(workers[0], range(10, 10 + size))
        return {"queries a job": (sum(worker.queries() for worker in workers) - before) / size}


def paused_rate_keys(size: int, seconds: float) -> Figures:
    """Each key's rate holds a job, and has room for it once the queue has been paused."""
    porch.hourly.enqueue_many({"n": n, "key": n % size} for n in range(2 * size))
    with _runner() as worker:
        unsorted = Job.objects.filter(limit_id=0)
        worker.wait_until(lambda: not unsorted.exists(), "the jobs to be held", 0.1)
        Pause.objects.create(queue="default")
        Limit.objects.update(next_start=0, review_at=0)
        pokes.send("default")
        unreviewed = Limit.objects.filter(review_at=0)
        worker.wait_until(lambda: not unreviewed.exists(), "a review of each key", 0.1)
        before = worker.cpu_seconds()
        time.sleep(seconds)
        if any(ledger.starts[size : 2 * size]):
            raise RuntimeError("A job of the paused queue has run.")
        return {"core": (worker.cpu_seconds() - before) / seconds * 100}
