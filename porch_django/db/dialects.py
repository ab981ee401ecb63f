"""Finding the dialect of a connection."""

import functools

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import InterfaceError, OperationalError, connections, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from porch_django.db.base import Dialect
from porch_django.db.mysql import MySQL
from porch_django.db.postgresql import PostgreSQL
from porch_django.db.sqlite import SQLite

BY_VENDOR: dict[str, type[Dialect]] = {"sqlite": SQLite, "postgresql": PostgreSQL, "mysql": MySQL}


@functools.cache
def _job_model() -> type[Model]:
    return apps.get_model("porch", "Job")


def alias() -> str:
    """Reads use the write alias too: a replica's view of a queue is always out of date."""
    return router.db_for_write(_job_model())


def current() -> Dialect:
    """The dialect of the job tables, on this thread's connection."""
    return of(connections[alias()])


def of(connection: BaseDatabaseWrapper) -> Dialect:
    if connection.vendor not in BY_VENDOR:
        raise ImproperlyConfigured(
            f"porch needs SQLite, PostgreSQL, MySQL or MariaDB, not {connection.vendor}."
        )
    return BY_VENDOR[connection.vendor](connection)


def is_disconnect(error: BaseException) -> bool:
    """Whether the error is a lost connection, to any database."""
    if isinstance(error, OperationalError):
        return any(dialect.is_disconnect(error) for dialect in BY_VENDOR.values())
    return isinstance(error, InterfaceError)
