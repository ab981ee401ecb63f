"""huey, on its own SQLite or PostgreSQL storage in the same database, keeping no results."""

from django.db import connection
from huey.contrib.djhuey import HUEY, db_task, task

from benchmarks.project import work

_TASKS = {"noop": task()(work.noop), "insert": db_task()(work.insert)}


def worker(kind: str) -> list[str]:
    # More threads only help where their commits can overlap.
    threads = 4 if kind == "insert" and connection.vendor == "postgresql" else 1
    return ["-m", "django", "run_huey", "--quiet", "--no-periodic", f"--workers={threads}"]


def enqueue(kind: str, n: int) -> None:
    _TASKS[kind](n)


def fill(kind: str, count: int) -> None:
    for n in range(count):
        enqueue(kind, n)


def pending() -> bool:
    return bool(HUEY.pending_count())
