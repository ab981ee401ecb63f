"""porch, with its tasks written in Celery's way and no setting changed."""

from django.db import transaction

from benchmarks.project import work
from porch_django.celery import shared_task
from porch_django.models import Job, KeptResult

_TASKS = {"kept": shared_task(work.noop, name="kept")}


def worker(kind: str) -> list[str]:
    return ["-m", "django", "runjobs"]


def enqueue(kind: str, n: int) -> None:
    _TASKS[kind].delay(n)


def fill(kind: str, count: int) -> None:
    with transaction.atomic():
        for n in range(count):
            enqueue(kind, n)


def pending() -> bool:
    return Job.objects.exists()


def results() -> int:
    return KeptResult.objects.filter(status="succeeded").count()
