"""What flags cost when there are many, when their lists are long, and while they are written."""

import json
import statistics
import time
import uuid

from django.db import connection, transaction
from django.db.models import QuerySet

from benchmarks.measures import Figures
from benchmarks.project.models import Row
from porch_django import flags
from porch_django.db import dialects
from porch_django.flags import history
from porch_django.flags.snapshot import store
from porch_django.models import Flag
from porch_django.support.threads import in_thread
from porch_django.values.flag_state import clean_actors


def many(size: int, seconds: float = 2) -> Figures:
    """The checks run for long enough to pay their share of the refresh each second."""
    tenth = max(1, size // 10)
    _make(range(tenth))
    few = _check_ns("flag0", seconds)
    _make(range(tenth, size))
    return {"check": _check_ns("flag0", seconds) / few, "refresh": _refresh_ms()}


def long_lists(size: int) -> Figures:
    _make(range(size), actors=clean_actors(Row(pk=n) for n in range(10_000)))
    return {"refresh": _refresh_ms()}


def beside_a_writer(size: int, seconds: float = 2) -> Figures:
    """Another thread's checks, while one transaction has set `size` flags."""
    _make(range(size + 1))
    names = {"check": f"flag{size}", "written check": "flag0"}
    alone = _check_ns("flag0", seconds)
    with transaction.atomic():
        for n in range(size):
            flags.set(f"flag{n}", False)
        return in_thread(
            lambda: {label: _check_ns(name, seconds) / alone for label, name in names.items()}
        ).result()


def growing_list(size: int) -> Figures:
    actors = []
    for _ in range(size):
        actors.append(uuid.uuid4())
        flags.set("beta", True, actors=actors)
    stored = len(json.dumps(list(history.entries().order_by().values_list("before", "after"))))
    return {"history": stored / size}


def _make(numbers: range, **columns: object) -> None:
    rows = [Flag(name=f"flag{n}", on=1, **columns) for n in numbers]
    QuerySet[Flag](Flag).bulk_create(rows, batch_size=10 if columns else 500)
    store.publish()
    store.rules()


def _check_ns(name: str, seconds: float) -> float:
    began, checks = time.perf_counter(), 0
    while (spent := time.perf_counter() - began) < seconds:
        for _ in range(1000):
            flags.is_on(name)
        checks += 1000
    return spent / checks * 1e9


def _refresh_ms() -> float:
    """When nothing has changed."""
    table, times = store.snapshot.table, []
    for _ in range(7):
        began = time.perf_counter()
        if table.refreshed(dialects.of(connection)) is not table:
            raise RuntimeError("An unchanged map was read again.")
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000
