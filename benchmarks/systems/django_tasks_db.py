"""django-tasks-db, whose worker runs one task at a time."""

from django.db import transaction
from django.tasks import task
from django_tasks_db.models import DBTaskResult

from benchmarks.project import work


@task
def noop(n: int) -> None:
    work.noop(n)


@task
def insert(n: int) -> None:
    work.insert(n)


def worker(kind: str) -> list[str]:
    return ["-m", "django", "db_worker", "--no-startup-delay", "--no-reload", "--verbosity=0"]


def enqueue(kind: str, n: int) -> None:
    {"noop": noop, "insert": insert}[kind].enqueue(n)


def fill(kind: str, count: int) -> None:
    with transaction.atomic():
        for n in range(count):
            enqueue(kind, n)


def pending() -> bool:
    return bool(DBTaskResult.objects.exclude(status="SUCCESSFUL").exists())
