"""The handlers. Each writes what it did, and `work.SORTS` says what should have been written."""

import asyncio
import time

from django.core.cache import cache

from benchmarks.soak.models import Effect
from porch_django import flags, steps
from porch_django.jobs import Concurrency, GiveUp, Rate, Snooze, current, job
from porch_django.models import Flag

MEMBERS = 5


class Planned(Exception):
    """A failure that the soak means to have."""


def write(order: str, what: str) -> None:
    Effect.objects.create(order=order, what=what)


@job("plain", backoff=1)
def plain(order: str, seconds: float) -> None:
    time.sleep(seconds)
    write(order, "done")


@job("atomic", backoff=1, atomic=True)
def atomic(order: str, what: str = "done") -> None:
    write(order, what)
    time.sleep(0.02)


@job("flaky", backoff=1, atomic=True)
def flaky(order: str) -> None:
    write(order, "done")
    if current().attempt == 1:
        raise Planned


@job("doomed", backoff=1, on_failure=atomic)
def doomed(order: str, what: str) -> None:
    raise GiveUp("Planned")


@job("async", backoff=1)
async def waiting(order: str) -> None:
    await asyncio.sleep(0.3)
    await Effect.objects.acreate(order=order, what="done")


@job("limited", backoff=1, atomic=True, concurrency=Concurrency(1, key="{key}"), rate=Rate(20, 1))
def limited(order: str, key: int) -> None:
    write(order, "done")


@job("callback", backoff=1, atomic=True)
def callback(order: str) -> None:
    write(order, f"callback after {Effect.objects.filter(order=order).count()}")


@job("workflow", backoff=1)
def workflow(order: str) -> None:
    steps.atomic("first", write, order, "first")
    for _ in steps.each("loop", range(20)):
        time.sleep(0.005)
    steps.batch("members", (atomic.prepare(order, f"member {n}") for n in range(MEMBERS)))
    steps.sleep("nap", 1)
    steps.atomic("last", callback, order)


@job("flag", backoff=1, atomic=True)
def check_flag(order: str) -> None:
    if not flags.is_on(order, "listed"):
        raise Snooze(0.5)  # Another host set it, and this one's map may be a second old.
    write(order, "open to all" if flags.is_on(order, "stranger") else "done")
    Flag.objects.filter(name=order).delete()


@job("cache", backoff=1)
def check_cache(order: str) -> None:
    found = cache.get_many([f"{order}:kept", f"{order}:deleted"])
    write(order, {(): "missed", ("new",): "done"}.get((*found.values(),), "stale"))


@job("tick", backoff=1, atomic=True)
def tick(schedule: str) -> None:
    Effect.objects.create(order=schedule, what="tick", at=current().enqueued_at.timestamp())
