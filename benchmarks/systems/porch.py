"""porch, with no setting changed but for the number of async jobs."""

import threading
import time
from typing import Any

from django.db.models import Max

from benchmarks.project import ledger, work
from porch_django.jobs import Batch, Concurrency, job
from porch_django.models import Job
from porch_django.steps import run as run_step

SLEEP_SECONDS = 0.05
STUCK_KEY = "stuck"


@job("sleep")
def sleep(n: int) -> None:
    ledger.mark(n)
    time.sleep(SLEEP_SECONDS)


@job("keyed", concurrency=Concurrency(1, key="{key}"))
def keyed(n: int, key: str) -> None:
    ledger.mark(n)
    if key == STUCK_KEY:
        threading.Event().wait()


HANDLERS: dict[str, Any] = {
    "noop": job("noop")(work.noop),
    "insert": job("insert")(work.insert),
    "atomic": job("atomic", atomic=True)(work.insert),
    "sleep": sleep,
    "wait": job("wait")(work.wait),
}
FIFTY_KINDS = [job(f"kind{n}", queue=f"queue{n % 10}")(work.noop) for n in range(50)]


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
