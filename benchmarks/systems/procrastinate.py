"""procrastinate, with async tasks, which spare it a thread switch for each job."""

from procrastinate.contrib.django import app
from procrastinate.contrib.django.models import ProcrastinateJob

from benchmarks.project import work


async def noop(n: int) -> None:
    work.noop(n)


async def insert(n: int) -> None:
    await work.ainsert(n)


_TASKS = {"noop": app.task(noop), "insert": app.task(insert)}


def worker(kind: str) -> list[str]:
    return ["-m", "django", "procrastinate", "worker", "--concurrency=8"]


def enqueue(kind: str, n: int) -> None:
    _TASKS[kind].defer(n=n)


def fill(kind: str, count: int) -> None:
    _TASKS[kind].batch_defer(*({"n": n} for n in range(count)))


def pending() -> bool:
    return bool(ProcrastinateJob.objects.exclude(status="succeeded").exists())
