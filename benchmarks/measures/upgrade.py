"""Migrating the first release's tables while a web process goes on enqueueing."""

import subprocess
import sys
import time

from django.core.management import call_command
from django.db import connection, transaction

from benchmarks.measures import Figures, drains
from benchmarks.systems import porch
from porch_django.models import Job

_INSERT = "INSERT INTO wf_jobs (kind, payload, attempts, not_before) VALUES ('noop', '{}', 0, 0)"


def migrate(size: int) -> Figures:
    call_command("migrate", "porch", "0001", verbosity=0)
    porch.fill("noop", size)
    with transaction.atomic():
        Job.objects.filter(pk__lte=size // 5).update(state="failed", attempts=20)
        Job.objects.filter(pk__gt=size * 4 // 5).update(not_before=2**42)
    drains.analyze()
    began, waits = time.monotonic(), []
    with subprocess.Popen([sys.executable, "-m", "django", "migrate", "-v0"]) as migration:
        while migration.poll() is None:
            asked = time.monotonic()
            with connection.cursor() as cursor:
                cursor.execute(_INSERT)
            waits.append(time.monotonic() - asked)
            time.sleep(0.02)
    seconds = time.monotonic() - began
    if migration.returncode or (found := Job.objects.count()) != size + len(waits):
        raise RuntimeError("The migration failed." if migration.returncode else f"{found} jobs.")
    return {"seconds": seconds, "worst": max(waits) * 1000}
