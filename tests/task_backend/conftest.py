import sys

import pytest

from tests.task_backend.api import TASKS, signals


@pytest.fixture(autouse=True)
def task_settings(settings):
    settings.TASKS = TASKS


@pytest.fixture
def heard():
    """Each of Django's signals as (name, status, the exception being handled)."""
    heard = []
    names = {getattr(signals, f"task_{n}"): n for n in ("enqueued", "started", "finished")}

    def hear(signal, sender, task_result, **kwargs):
        heard.append((names[signal], task_result.status, sys.exc_info()[0]))

    for signal in names:
        signal.connect(hear)
    yield heard
    for signal in names:
        signal.disconnect(hear)
