import logging
import threading

import pytest

from porch_django.jobs import enqueue, job
from porch_django.models import Job
from porch_django.support import logs
from tests.waiting import wait_for


@pytest.fixture
def handle_with(monkeypatch):
    def install(emit):
        handler = logging.Handler(logging.WARNING)
        handler.handle = emit
        monkeypatch.setattr(logging.getLogger("porch_django"), "handlers", [handler])

    return install


def test_a_record_names_its_caller_and_follows_the_projects_levels(caplog):
    logger = logs.SafeLogger("porch_django.sample")
    with caplog.at_level(logging.INFO, "porch_django"):
        logger.debug("hidden")
        logger.info("shown")
    [record] = caplog.records
    assert (record.name, record.filename) == ("porch_django.sample", "test_logs.py")


def test_a_handler_that_raises_changes_no_outcome(start_runner, handle_with, capfd):
    handle_with(lambda record: {}["the webhook is down"])
    done = []
    job("bad", max_attempts=1)(lambda: 1 / 0).enqueue()
    job("good")(lambda: done.append(1)).enqueue()
    start_runner(threads=1)
    assert "ZeroDivisionError" in wait_for(Job.objects.filter(state="failed").first).errors
    wait_for(lambda: done)
    assert "the webhook is down" in capfd.readouterr().err


def test_a_handler_that_hangs_does_not_stop_the_runner(start_runner, handle_with):
    inside, free, done = threading.Event(), threading.Event(), []
    handle_with(lambda record: inside.set() or free.wait(120))
    good = job("good")(lambda: done.append(1))
    enqueue("unknown")
    start_runner()
    try:
        wait_for(inside.is_set)
        good.enqueue()
        wait_for(lambda: done)
    finally:
        free.set()
