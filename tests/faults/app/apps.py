"""What a test can change in a child, or learn from it, beyond its settings."""

import os
import signal
import time
from datetime import timedelta

from django.apps import AppConfig
from django.conf import settings
from django.db.backends.signals import connection_created
from django.utils import timezone
from django.utils.module_loading import import_string

from porch_django.support import clock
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


def freeze_holding_a_lock(execute, sql, params, many, context):
    result = execute(sql, params, many, context)
    locks = "FOR UPDATE" in sql or sql.startswith("INSERT")
    if locks and context["connection"].in_atomic_block and os.environ["FAULTS_FREEZE"] in sql:
        os.environ["FAULTS_FREEZE"] = "only once"
        record("frozen", sql)
        signal.raise_signal(signal.SIGSTOP)
    return result


def wrap_queries(connection, **kwargs):
    if os.environ.get("FAULTS_QUERIES"):
        connection.execute_wrappers.append(record_query)
    if os.environ.get("FAULTS_FREEZE"):
        connection.execute_wrappers.append(freeze_holding_a_lock)


def never_return_from_start():
    instance = import_string("porch_django.runner.instance.RunnerInstance")
    start = instance.start
    instance.start = lambda *args, **kwargs: start(*args, **kwargs) or time.sleep(3600)


class FaultsConfig(AppConfig):
    name = "tests.faults.app"
    label = "faults"

    def ready(self):
        if (settings.FOLDER / "shift").exists():
            clock.shift_ms = SharedShift()
        if skew := os.environ.get("FAULTS_SKEW"):
            skew_host_clock(int(skew))
        if os.environ.get("FAULTS_ENDLESS_START"):
            never_return_from_start()
        connection_created.connect(wrap_queries)
