"""A project's `celery.py` or gunicorn configuration imports porch before Django is set up."""

import os
import subprocess
import sys

WALK = """
import importlib, pkgutil, porch_django

PRIVATE = {
    "apps", "checks", "conf", "db", "management", "migrations", "monitoring", "queue", "support",
    "templatetags", "values", "wake",
}
names = {module.name for module in pkgutil.iter_modules(porch_django.__path__)}
names -= PRIVATE | {"admin", "models"}
assert {"jobs", "flags", "testing", "runner", "cache"} < names
if "integrations" in names:
    inside = pkgutil.iter_modules([porch_django.__path__[0] + "/integrations"], "integrations.")
    names.update(module.name for module in inside)
for name in sorted(names):
    try:
        module = importlib.import_module(f"porch_django.{name}")
    except ImportError as error:  # An extra that is not installed.
        assert name in ("openfeature", "task_backend") or "." in name, error
        assert isinstance(error, ModuleNotFoundError) or "install" in str(error), error
    else:
        for public in getattr(module, "__all__", ()):
            getattr(module, public)
"""

USE = """
from porch_django import flags
from porch_django.jobs import job, result
from porch_django.testing import drain

banner = flags.declare("banner")

@job("early", keep=True)
def early(n: int):
    return n + 1

import django
from django.conf import settings
from django.core.management import call_command

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(INSTALLED_APPS=["porch_django"], DATABASES={"default": database})
django.setup()
call_command("migrate", verbosity=0)
ref = early.enqueue(1)
assert drain() == 1 and result(ref).value == 2
flags.set("banner", True)
assert banner.is_on()
"""


def test_public_modules_import_and_declare_before_setup():
    env = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
    code = WALK + USE
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
