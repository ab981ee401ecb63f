"""All SQL that differs by database, behind one interface."""

from django.core.exceptions import ImproperlyConfigured
from django.db import connections, router
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django.models import Job
from porch_django.queue.dialects.base import Dialect
from porch_django.queue.dialects.mysql import MySQL
from porch_django.queue.dialects.postgresql import PostgreSQL
from porch_django.queue.dialects.sqlite import SQLite

BY_VENDOR: dict[str, type[Dialect]] = {"sqlite": SQLite, "postgresql": PostgreSQL, "mysql": MySQL}


def alias() -> str:
    """Reads use the write alias too: a replica's view of a queue is always out of date."""
    return router.db_for_write(Job)


def current() -> Dialect:
    """The dialect of the job tables, on this thread's connection."""
    return of(connections[alias()])


def of(connection: BaseDatabaseWrapper) -> Dialect:
    if connection.vendor not in BY_VENDOR:
        raise ImproperlyConfigured(
            f"porch's jobs need SQLite, PostgreSQL, MySQL or MariaDB, not {connection.vendor}."
        )
    return BY_VENDOR[connection.vendor](connection)
