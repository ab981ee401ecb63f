"""DBOS, in the project's database. With no Conductor key and no OTLP, it calls no other host."""

import os
import threading

from dbos import DBOS, DBOSClient, EnqueueOptions
from django.db import connection

from benchmarks.project import work

_URL = "postgresql://" + os.environ["BENCH_DATABASE_URL"].partition("://")[2]
_QUEUE = _VERSION = "bench"

_step = DBOS.step()(work.noop)


def stepped(first: int, steps: int) -> None:
    for n in range(first, first + steps):
        _step(n)


DBOS.workflow(name="stepped")(stepped)


def _launch() -> None:
    DBOS(
        config={
            "name": "bench",
            "application_version": _VERSION,
            "system_database_url": _URL,
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    DBOS.register_queue(_QUEUE, polling_interval_sec=0.05)  # It is quickest with no limit.


def serve() -> None:
    _launch()
    threading.Event().wait()


def worker(kind: str) -> list[str]:
    return ["-c", f"import django; django.setup(); from {__name__} import serve; serve()"]


def fill_with_steps(count: int, steps: int) -> None:
    _launch()  # It makes its tables.
    DBOS.destroy()
    client = DBOSClient(system_database_url=_URL)
    options: EnqueueOptions = {
        "workflow_name": "stepped",
        "queue_name": _QUEUE,
        "app_version": _VERSION,
    }
    for n in range(count):
        client.enqueue(options, n * steps, steps)
    client.destroy()


def pending() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM dbos.workflow_status WHERE status <> 'SUCCESS' LIMIT 1")
        return cursor.fetchone() is not None
