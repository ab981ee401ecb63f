"""The same work with no queue at all."""

import time

from django.db import connection, transaction

from benchmarks.measures import Figures
from benchmarks.project.models import Row
from benchmarks.workers import Worker

_BARE_PROCESS = """
import time, django
from django.core.management import call_command
django.setup()
call_command("check")
from benchmarks.project import models, work
models.Row.objects.exists()
work.noop(0)
time.sleep(600)
"""


def create(size: int) -> Figures:
    began = time.monotonic()
    for n in range(size):
        Row.objects.create(number=n)
    return {"rate": size / (time.monotonic() - began)}


def create_and_delete(size: int) -> Figures:
    Row.objects.bulk_create((Row(number=n) for n in range(size)), batch_size=2000)
    ids = list(Row.objects.values_list("pk", flat=True))
    began = time.monotonic()
    for n, pk in enumerate(ids):
        with transaction.atomic(), connection.cursor() as cursor:
            Row.objects.create(number=n)
            cursor.execute("DELETE FROM bench_row WHERE id = %s", [pk])
    return {"rate": size / (time.monotonic() - began)}


def bulk_create(size: int) -> Figures:
    began = time.monotonic()
    Row.objects.bulk_create((Row(number=n) for n in range(size)), batch_size=2000)
    return {"rate": size / (time.monotonic() - began)}


def bare_process() -> Figures:
    with Worker(["-c", _BARE_PROCESS]) as process:
        process.wait_for_job(0)
        return {"memory": process.megabytes("VmRSS")}
