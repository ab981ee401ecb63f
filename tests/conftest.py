import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from porch_django.queue.definitions import registry
from porch_django.runner import Runner
from porch_django.wake import pokes
from porch_django.wake.throttle import Throttle

hypothesis_settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("quick")


@pytest.fixture(autouse=True)
def run_dir(settings):
    """Each test's own RUN_DIR. Not under `tmp_path`, which is too long for a socket's name."""
    folder = Path(tempfile.mkdtemp(prefix="porch-test-"))
    settings.PORCH = {"RUN_DIR": folder}
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def configure(settings, run_dir):
    """Change keys of the PORCH setting for this test."""

    def change(**values):
        settings.PORCH = {**settings.PORCH, **values}

    return change


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Handlers that a test defines end with it."""
    monkeypatch.setattr(registry, "_definitions", registry._definitions.copy())
    monkeypatch.setattr(registry, "_spellings", registry._spellings.copy())


@pytest.fixture(autouse=True)
def own_throttle(monkeypatch):
    """An earlier test's pokes don't count against this one's."""
    monkeypatch.setattr(pokes, "_throttle", Throttle())


@pytest.fixture
def start_runner(transactional_db, configure):
    """Start runners in this process. No sweep comes in time to hide a lost poke or timer."""
    configure(POLL_INTERVAL=600)
    runners = []

    def start(**options):
        runners.append(Runner(**options))
        runners[-1].start()
        return runners[-1]

    yield start
    assert all([runner.stop(20) for runner in runners])  # noqa: C419 (every one must stop)
