"""What needs a shared cache is refused a per-process one."""

import sys

import pytest
from django.contrib.sessions.backends import cached_db
from django.core import checks

from porch_django.cache import FifoCache
from porch_django.cache.checks import check_per_process_use
from tests.processes import Children

ENGINES = "django.contrib.sessions.backends"


class SessionStore(cached_db.SessionStore):
    """Makes this module a session engine."""


class Subclass(FifoCache):
    pass


@pytest.fixture(autouse=True)
def aliases(settings):
    settings.CACHES = {
        "default": {"BACKEND": "porch_django.cache.FifoCache"},
        "subclass": {"BACKEND": f"{__name__}.Subclass"},
        "shared": {"BACKEND": "porch_django.cache.SharedCache"},
        "misspelt": {"BACKEND": "porch_django.cache.Fifo"},
    }


def found():
    return [message.id for message in checks.run_checks(tags=["porch"]) if message.is_serious()]


@pytest.mark.parametrize("alias", ["default", "subclass"])
@pytest.mark.parametrize("engine", [f"{ENGINES}.cache", f"{ENGINES}.cached_db", __name__])
def test_sessions_on_it_are_an_error(settings, engine, alias):
    settings.SESSION_ENGINE, settings.SESSION_CACHE_ALIAS = engine, alias
    assert found() == ["porch.E201"]
    assert "SharedCache" in check_per_process_use()[0].hint


@pytest.mark.parametrize(
    ("engine", "alias"),
    [
        ("db", "default"),
        ("signed_cookies", "default"),
        ("misspelt", "default"),
        ("cached_db", "shared"),
        ("cached_db", "misspelt"),
        ("cached_db", "absent"),
    ],
)
def test_sessions_elsewhere_pass(settings, engine, alias):
    settings.SESSION_ENGINE, settings.SESSION_CACHE_ALIAS = f"{ENGINES}.{engine}", alias
    assert found() == []


def run_project(folder, app, settings, code):
    """The output of `code` in a project with one more app, and a FifoCache."""
    script = f"""
import django
from django.conf import settings
settings.configure(
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "porch_django", {app!r}],
    DATABASES={{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}}},
    CACHES={{"default": {{"BACKEND": "porch_django.cache.FifoCache"}}}},
    **{settings!r},
)
django.setup()
{code}
"""
    with Children(folder) as children:
        child = children.start(sys.executable, "-c", script)
        child.wait()
    return child.log


@pytest.mark.slow
def test_django_constance_refuses_it(tmp_path):
    pytest.importorskip("constance")
    settings = {
        "CONSTANCE_CONFIG": {"LIMIT": (1, "")},
        "CONSTANCE_BACKEND": "constance.backends.database.DatabaseBackend",
        "CONSTANCE_DATABASE_CACHE_BACKEND": "default",
    }
    log = run_project(tmp_path, "constance", settings, "import constance; constance.config.LIMIT")
    assert "set it to a backend that supports cross-process caching" in log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("handler", "errors"),
    [("cache.AxesCacheHandler", ["porch.E202"]), ("database.AxesDatabaseHandler", [])],
)
def test_django_axes_cannot_count_logins_in_it(tmp_path, handler, errors):
    pytest.importorskip("axes")
    code = (
        "from django.core.checks import run_checks\n"
        "print([m.id for m in run_checks() if m.is_serious()])"
    )
    log = run_project(tmp_path, "axes", {"AXES_HANDLER": f"axes.handlers.{handler}"}, code)
    assert log.splitlines()[-1] == str(errors)
