"""What a test can change in a child, or learn from it, beyond its settings."""

import os
import time
from datetime import timedelta

from django.apps import AppConfig
from django.conf import settings
from django.db.backends.signals import connection_created
from django.utils import timezone

from porch_django import clock
from tests.faults.app.journal import record


class SharedShift:
    """Read from a file at each use, so that the database's clock jumps for all children at once."""

    def __format__(self, spec):
        return (settings.FOLDER / "shift").read_text()


def skew_host_clock(seconds):
    real_time, real_now = time.time, timezone.now
    time.time = lambda: real_time() + seconds
    time.time_ns = lambda: int(time.time() * 1e9)
    timezone.now = lambda: real_now() + timedelta(seconds=seconds)


def record_query(execute, sql, *rest):
    record("query", sql)
    return execute(sql, *rest)


def record_queries(connection, **kwargs):
    connection.execute_wrappers.append(record_query)


class FaultsConfig(AppConfig):
    name = "tests.faults.app"
    label = "faults"

    def ready(self):
        if (settings.FOLDER / "shift").exists():
            clock.shift_ms = SharedShift()
        if skew := os.environ.get("FAULTS_SKEW"):
            skew_host_clock(int(skew))
        if os.environ.get("FAULTS_QUERIES"):
            connection_created.connect(record_queries)
