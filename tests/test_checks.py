import pytest
from django.core import checks
from django.db import connections

from porch_django import checks as porch_checks

pytestmark = pytest.mark.database

SQLITE = {"ENGINE": "django.db.backends.sqlite3", "NAME": "never-opened.sqlite3"}


def found():
    return {message.id: message for message in checks.run_checks(tags=["porch"])}


def route(settings, monkeypatch, database, only=None):
    """Send porch's writes, or one model's, to a second database."""

    class Router:
        def db_for_write(self, model, **hints):
            return "jobs" if only in (None, model.__name__) else None

    aliases = type(connections)({"default": {}, "jobs": {**database}})
    monkeypatch.setattr(porch_checks, "connections", aliases)
    settings.DATABASE_ROUTERS = [Router()]


def test_good_settings_pass_without_a_query():
    assert found() == {}


@pytest.mark.parametrize("value", [{"THREADS": "x"}, {"TREADS": 4}, ["THREADS"]])
def test_a_bad_setting_is_an_error_with_a_hint(settings, value):
    settings.PORCH = value
    assert found()["porch.E001"].hint


def test_stock_sqlite_on_a_second_alias_gets_both_warnings(settings, monkeypatch):
    route(settings, monkeypatch, SQLITE)
    messages = found()
    assert messages.keys() == {"porch.W001", "porch.W002"}
    assert "only with writes on that database" in messages["porch.W001"].msg
    assert all(key in messages["porch.W002"].hint for key in ("IMMEDIATE", "timeout", "WAL"))


def test_sqlite_options_as_people_type_them(settings, monkeypatch):
    commands = "pragma journal_mode = wal;\n PRAGMA busy_timeout = 5000;"
    options = {"transaction_mode": "immediate", "init_command": commands}
    route(settings, monkeypatch, {**SQLITE, "OPTIONS": options})
    assert "porch.W002" not in found()


def test_tables_routed_apart_are_an_error(settings, monkeypatch):
    route(settings, monkeypatch, SQLITE, only="Job")
    assert "Heartbeat" in found()["porch.E002"].msg


def test_an_unsupported_database_is_an_error(settings, monkeypatch):
    route(settings, monkeypatch, {"ENGINE": "django.db.backends.dummy"})
    assert "porch.E003" in found()


def test_an_old_sqlite_is_an_error(settings, monkeypatch):
    route(settings, monkeypatch, SQLITE)
    monkeypatch.setattr("sqlite3.dbapi2.sqlite_version_info", (3, 34, 1))
    assert "porch.E004" in found()
