"""Only the alias `jobs` has tables, so a statement on any other fails."""

from tests.faults.settings import *  # noqa: F403
from tests.faults.settings import DATABASES, FOLDER


class Router:
    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "jobs" if model._meta.app_label in ("porch", "app") else "default"


DATABASE_ROUTERS = [Router()]
DATABASES["jobs"] = DATABASES["default"]
for alias in ("default", "replica"):
    DATABASES[alias] = {"ENGINE": "django.db.backends.sqlite3", "NAME": FOLDER / alias}
