import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from django.db import connection
from hypothesis import settings as hypothesis_settings

from porch_django.queue.definitions import registry
from porch_django.runner import Runner
from porch_django.wake import pokes
from porch_django.wake.throttle import Throttle

hypothesis_settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("quick")

# Without bytecode, a child process spends most of its life compiling.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """Spare PostgreSQL the waits for its disk, in the test database alone."""
    if connection.vendor == "postgresql":
        name = connection.ops.quote_name(connection.settings_dict["NAME"])
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
        connection.close()
        connection.ops.sql_flush = flush_by_deleting


def flush_by_deleting(style, tables, **options):
    """TRUNCATE makes new files. The lock waits, as it would, for a killed child's last commit."""
    names = [connection.ops.quote_name(table) for table in tables]
    return [f"LOCK {', '.join(names)} IN EXCLUSIVE MODE", *(f"DELETE FROM {n}" for n in names)]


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
