"""django-q2, on its ORM broker. The settings hold its options."""

from django.db import transaction
from django_q.brokers import get_broker
from django_q.models import OrmQ
from django_q.tasks import async_task

from benchmarks.project import work

_BROKER = get_broker()


def worker(kind: str) -> list[str]:
    return ["-m", "django", "qcluster"]


def enqueue(kind: str, n: int) -> None:
    async_task(getattr(work, kind), n, broker=_BROKER)


def fill(kind: str, count: int) -> None:
    with transaction.atomic():
        for n in range(count):
            enqueue(kind, n)


def pending() -> bool:
    return bool(OrmQ.objects.exists())
