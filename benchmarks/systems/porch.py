"""porch, with no setting changed but for the number of async jobs."""

import os
import threading
import time
from typing import Any

from django.db.models import Max

from benchmarks.project import ledger, work
from porch_django.jobs import Batch, Concurrency, Rate, job
from porch_django.models import Job
from porch_django.steps import run as run_step
from porch_django.support import clock

SLEEP_SECONDS = 0.05
STUCK_KEY = "stuck"

clock.shift_ms = int(os.environ.get("BENCH_CLOCK_SHIFT_MS", "0"))


@job("sleep")
def sleep(n: int) -> None:
    ledger.mark(n)
    time.sleep(SLEEP_SECONDS)


@job("keyed", concurrency=Concurrency(1, key="{key}"))
def keyed(n: int, key: str) -> None:
    ledger.mark(n)
    if key == STUCK_KEY:
        threading.Event().wait()


@job("slow", queue="slow")
def slow(n: int) -> None:
    ledger.mark(n)
    time.sleep(5)


@job("hourly", rate=Rate(1, per=3600, key="{key}"))
def hourly(n: int, key: int) -> None:
    ledger.mark(n)


def _large(n: int, text: str) -> None:
    ledger.mark(n)


LARGE = {"plain": job("large")(_large), "rate": job("paced", rate=Rate(1, per=3600))(_large)}
HANDLERS: dict[str, Any] = {
    "noop": job("noop")(work.noop),
    "insert": job("insert")(work.insert),
    "atomic": job("atomic", atomic=True)(work.insert),
    "sleep": sleep,
    "wait": job("wait")(work.wait),
}
FIFTY_KINDS = [job(f"kind{n}", queue=f"queue{n % 10}")(work.noop) for n in range(50)]
MANY = [job(f"many{n}")(work.noop) for n in range(int(os.environ.get("BENCH_KINDS", "0")))]


def worker(kind: str) -> list[str]:
    options = ["--async-jobs", str(work.AT_ONCE)] if kind == "wait" else []
    return ["-m", "django", "runjobs", *options]


def enqueue(kind: str, n: int) -> None:
    HANDLERS[kind].enqueue(n)


def fill(kind: str, count: int) -> None:
    HANDLERS[kind].enqueue_many({"n": n} for n in range(count))


def join(count: int) -> Batch:
    prepare = HANDLERS["noop"].prepare
    return Batch.create("join", map(prepare, range(count)), on_success=prepare(count))


@job("stepped")
def stepped(first: int, count: int) -> None:
    for n in range(first, first + count):
        run_step(str(n), work.noop, n)


def fill_with_steps(count: int, steps: int) -> None:
    stepped.enqueue_many({"first": n * steps, "count": steps} for n in range(count))


def last_id() -> int:
    return int(Job.objects.aggregate(last=Max("pk"))["last"] or 0)


def pending() -> bool:
    return last_id() > 0
