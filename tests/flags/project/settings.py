import json
import os
from pathlib import Path

from tests import settings as common
from tests.settings import *  # noqa: F403

FOLDER = Path(os.environ["PROJECT_FOLDER"])
PORCH = json.loads(os.environ["PROJECT_PORCH"])


class Router:
    """Only the alias `flags` has porch's tables, so a statement on any other fails."""

    def db_for_read(self, model, **hints):
        return "replica" if model._meta.app_label == "porch" else None

    def db_for_write(self, model, **hints):
        return "flags" if model._meta.app_label == "porch" else None

    def allow_migrate(self, db, app_label, **hints):
        return db == ("flags" if app_label == "porch" else "default")


DATABASE_ROUTERS = [Router()]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": FOLDER / "default"},
    "replica": {"ENGINE": "django.db.backends.sqlite3", "NAME": FOLDER / "replica"},
    "flags": {**common.database, "CONN_MAX_AGE": int(os.environ.get("PROJECT_CONN_MAX_AGE", 0))},
}
INSTALLED_APPS = [*common.INSTALLED_APPS[:-1], "tests.flags.project"]
MIGRATION_MODULES = dict.fromkeys(["admin", "auth", "contenttypes", "sessions"])
AUTH_USER_MODEL = "project.Member"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "tests.flags.project.urls"
MIDDLEWARE = ["tests.flags.project.policy.strict", *common.MIDDLEWARE]
