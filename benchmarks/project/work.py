"""The bodies of the jobs, the same for every system."""

import asyncio

from asgiref.sync import sync_to_async

from benchmarks.project import ledger
from benchmarks.project.models import Row

AT_ONCE = 1000  # Of `wait`.


def noop(n: int) -> None:
    ledger.mark(n)


def insert(n: int) -> None:
    ledger.mark(n)
    Row.objects.create(number=n)


async def wait(n: int) -> None:
    ledger.mark(n)
    await asyncio.sleep(0.2)


# Not `acreate`, which would put all of an async worker's inserts on one thread.
ainsert = sync_to_async(insert, thread_sensitive=False)
