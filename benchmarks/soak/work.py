"""The sorts of order, and the web process that places them."""

import random
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from django.core.cache import cache
from django.db import Error, connection, transaction

from benchmarks.soak import jobs
from benchmarks.soak.models import Order
from porch_django import flags
from porch_django.jobs import Batch

_ORDERS_A_SECOND = 5
_MEMBERS = tuple(f"member {n}" for n in range(jobs.MEMBERS))


@dataclass(frozen=True)
class Sort:
    place: Callable[[str], object]
    effects: tuple[str, ...] = ("done",)
    once: bool = True  # Otherwise at least once.


def _batch(order: str) -> None:
    members = (jobs.atomic.prepare(order, what) for what in _MEMBERS)
    Batch.create(order, members, on_success=jobs.callback.prepare(order))


def _flag(order: str) -> None:
    flags.set(order, True, actors=["listed"])
    jobs.check_flag.enqueue(order)


def _cache(order: str) -> None:
    cache.set_many({f"{order}:kept": "old", f"{order}:deleted": "old"})
    cache.set(f"{order}:kept", "new")
    cache.delete(f"{order}:deleted")
    jobs.check_cache.enqueue(order)


SORTS = {
    "plain": Sort(lambda order: jobs.plain.enqueue(order, random.random()), once=False),
    "atomic": Sort(jobs.atomic.enqueue),
    "flaky": Sort(jobs.flaky.enqueue),
    "doomed": Sort(lambda order: jobs.doomed.enqueue(order, "on_failure"), ("on_failure",)),
    "async": Sort(jobs.waiting.enqueue, once=False),
    "limited": Sort(lambda order: jobs.limited.enqueue(order, random.randrange(3))),
    "batch": Sort(_batch, (*_MEMBERS, f"callback after {jobs.MEMBERS}")),
    "steps": Sort(
        jobs.workflow.enqueue, ("first", *_MEMBERS, f"callback after {jobs.MEMBERS + 1}")
    ),
    "flag": Sort(_flag),
    "cache": Sort(_cache, once=False),
}


def place_orders(until: float, promises: str) -> None:
    """One in ten is rolled back. Each whose commit returned is added to the file `promises`."""
    with Path(promises).open("a", buffering=1) as file:
        while (began := time.time()) < until:
            name, sort = secrets.token_hex(8), random.choice([*SORTS])
            undone = random.random() < 0.1
            try:
                with transaction.atomic():
                    Order.objects.create(name=name, sort=sort, began=began)
                    SORTS[sort].place(name)
                    transaction.set_rollback(undone)
            except Error:
                connection.close()
            else:
                if not undone:
                    file.write(f"{name}\n")
            time.sleep(random.expovariate(_ORDERS_A_SECOND))
