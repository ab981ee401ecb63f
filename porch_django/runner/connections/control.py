"""The connections that a runner keeps for its own statements, and how they ride out an outage."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django import conf
from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.queue import failures
from porch_django.runner.connections.write_lock import WriteLock, WriteLockBusy, WriteLockHolder
from porch_django.support import internals, logs

logger = logs.SafeLogger(__name__)

_WRITE_LOCK_SECONDS = 0.1
_BUSY_SECONDS = 0.001
_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 2


def unpooled_connection(alias: str) -> BaseDatabaseWrapper:
    """A new one, outside Django's pool: a runner would hold the pool's connections for good."""
    connection = internals.new_connection(alias)
    internals.leave_pool(connection)
    return connection


def control_connection(alias: str) -> BaseDatabaseWrapper:
    connection = unpooled_connection(alias)
    options = dialects.of(connection).control_options(connection.settings_dict["OPTIONS"])
    connection.settings_dict.update(OPTIONS=options, AUTOCOMMIT=True)
    return connection


def close_quietly(connection: BaseDatabaseWrapper) -> None:
    with suppress(Error):
        connection.close()


class Outage:
    """Logs the start and the end of a spell of errors once, however many threads meet it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failing: set[object] = set()
        self.errors = 0

    def began(self, control: object, error: Exception) -> None:
        with self._lock:
            if not self._failing:
                logger.error(
                    "The runner can't use the database, and will keep trying: %r",
                    failures.clip(str(error), 300),
                    exc_info=None if isinstance(error, Error) else error,
                )
            self._failing.add(control)

    def ended(self, control: object) -> None:
        with self._lock:
            if self._failing == {control}:
                logger.info("The database is back.")
            self._failing.discard(control)


class ControlConnection:
    """One thread's connection. It is that thread's `connections[alias]` too, for the ORM."""

    def __init__(self, alias: str, write_lock: WriteLock | None, outage: Outage) -> None:
        self.alias = alias
        self.write_lock = WriteLockHolder(write_lock, urgent=True)
        self._outage = outage
        self._db: Dialect | None = None
        self._prepared: object = None  # The driver's connection, once it is set up.
        self._failures = 0

    @contextmanager
    def reading(self) -> Iterator[Dialect]:
        if self._db is None:
            connections[self.alias] = connection = control_connection(self.alias)
            self._db = dialects.of(connection)
        if self._db.connection.connection is not self._prepared or not self._prepared:
            self._db.prepare_control()
            self._prepared = self._db.connection.connection
        yield self._db
        internals.forget_queries(self._db.connection)
        if self._failures:
            self._failures = 0
            self._outage.ended(self)

    @contextmanager
    def writing(self) -> Iterator[Dialect]:
        self.write_lock.acquire(_WRITE_LOCK_SECONDS)
        try:
            with self.reading() as db:
                yield db
        finally:
            self.write_lock.release()

    def is_busy(self, error: Exception) -> bool:
        return isinstance(error, WriteLockBusy) or bool(self._db and self._db.is_busy(error))

    def failed(self, error: Exception) -> float:
        """Deal with an error, and return how long to wait before the next try."""
        if self.is_busy(error):
            return _BUSY_SECONDS
        self.close()
        self._failures += 1
        self._outage.errors += 1
        if self._failures == 1 and isinstance(error, Error):
            return 0  # Servers drop idle connections. Only a second failure is news.
        self._outage.began(self, error)
        backoff = _FIRST_BACKOFF_SECONDS * 2.0 ** min(self._failures - 2, 10)
        return min(backoff, _LONGEST_BACKOFF_SECONDS, conf.get().lease / 10)

    def close(self) -> None:
        if self._db:
            close_quietly(self._db.connection)
        self._db = None
