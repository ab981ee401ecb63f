"""A process that ends with a job still running skips `atexit`, where tracers would flush."""

import threading

import pytest

from porch_django.queue import middleware
from tests.faults.conftest import site  # noqa: F401
from tests.faults.site import add
from tests.waiting import wait_for

TRACERS = [
    "porch_django.integrations.sentry.Sentry",
    "porch_django.integrations.opentelemetry.Tracing",
]


@pytest.mark.slow
def test_what_tracers_hold_outlives_a_hard_timeout(site):  # noqa: F811
    add("mark", ["quick"])
    add("ignore_timeout", ["stuck"])
    settings = {"DJANGO_SETTINGS_MODULE": "tests.integrations.traced_settings"}
    site.plain_runner(env=settings, JOB_MIDDLEWARE=TRACERS)
    stuck = site.started("stuck")
    wait_for(lambda: site.events("span") and site.events("event"), what="both tracers to flush")
    assert site.events("span") == [("process mark", stuck)]
    assert site.events("event") == [("TimeoutError", stuck)]


class Hanging:
    answered = threading.Event()

    def enqueue(self, kind, meta): ...

    def flush(self, seconds):
        self.answered.wait()


def test_a_flush_that_hangs_does_not_keep_the_process(configure):
    configure(JOB_MIDDLEWARE=[f"{__name__}.Hanging"])
    caller = threading.Thread(target=middleware.flush, args=[0.01])
    caller.start()
    try:
        wait_for(lambda: not caller.is_alive(), what="the flush to be given up")
    finally:
        Hanging.answered.set()
