import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.color import no_style
from django.db import connection
from django.test import TransactionTestCase
from hypothesis import settings as hypothesis_settings

from porch_django.queue.definitions import registry
from porch_django.queue.schedules import declarations
from porch_django.runner import Runner
from porch_django.support import host
from porch_django.wake import pokes
from porch_django.wake.throttle import Throttle

hypothesis_settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("quick")

# Without bytecode, a child process spends most of its life compiling.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what another database could change. A `skipif` may be waiting for a certain one."""
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        has_access = (
            "django_db" in marks
            or "django_db_setup" in item.fixturenames
            or getattr(item.cls, "databases", None)
        )
        if "skipif" in marks or (has_access and "once" not in marks):
            item.add_marker("database")
        # Slow tests kill and freeze processes, or start servers that Windows doesn't have.
        if not host.POSIX and {"posix", "slow"} & marks:
            item.add_marker(pytest.mark.skip(reason="needs POSIX"))


def pytest_collection_finish():
    # Otherwise each full garbage collection stops every thread to walk all modules and tests.
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """Make commits, and the flush after each test, cheap in the test database."""
    if connection.vendor == "postgresql":
        name = connection.ops.quote_name(connection.settings_dict["NAME"])
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
        connection.close()
    with mock.patch.object(TransactionTestCase, "_fixture_teardown", empty_tables):
        yield


def empty_tables(test_case, flush=TransactionTestCase._fixture_teardown):
    """Django's flush, without its TRUNCATE, and without making every permission again."""
    # The permissions are gone if the test ran a flush of its own.
    if set(test_case.databases) != {"default"} or not Permission.objects.using("default").exists():
        flush(test_case)
        return
    tables = set(connection.introspection.django_table_names(only_existing=True))
    tables -= {ContentType._meta.db_table, Permission._meta.db_table}
    if connection.vendor == "postgresql":
        names = [connection.ops.quote_name(table) for table in sorted(tables)]
        # The lock waits for a commit that a killed child left on its way.
        statements = [f"LOCK {', '.join(names)} IN EXCLUSIVE MODE"]
        statements += [f"DELETE FROM {name}" for name in names]
    else:
        statements = connection.ops.sql_flush(no_style(), tables)
    connection.ops.execute_sql_flush(statements)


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
    monkeypatch.setattr(declarations, "_declared", declarations._declared.copy())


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
