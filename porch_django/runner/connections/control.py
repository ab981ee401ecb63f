"""The connections that a runner keeps for its own statements, and how they ride out an error.

An error is an outage if the database then refuses a harmless write too. Any other is a fault, of
one row, hook or statement, which waiting would not mend.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django import conf
from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.queue import failures
from porch_django.runner.connections.write_lock import (
    Rank,
    WriteLock,
    WriteLockBusy,
    WriteLockHolder,
)
from porch_django.support import internals, logs

logger = logs.SafeLogger(__name__)

_WRITE_LOCK_SECONDS = 0.1
_BUSY_SECONDS = 0.001
_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 2
_REPORT_AGAIN_SECONDS = 60
_LEAVING_TRIES = 50
_HARMLESS_WRITE = "UPDATE wf_jobs SET claim = NULL WHERE 1 = 0"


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
                )
            self._failing.add(control)

    def ended(self, control: object) -> None:
        with self._lock:
            if self._failing == {control}:
                logger.info("The database is back.")
            self._failing.discard(control)


class ControlConnection:
    """One thread's connection. It is that thread's `connections[alias]` too, for the ORM."""

    def __init__(
        self,
        alias: str,
        write_lock: WriteLock | None,
        outage: Outage,
        rank: Rank = Rank.CONTROL,
        *,
        gives_way: bool = False,
    ) -> None:
        """One that `gives_way` lets the heartbeat write between any two of its transactions."""
        self.alias = alias
        self.write_lock = WriteLockHolder(write_lock, rank)
        self._gives_way = gives_way and write_lock is not None
        self._outage = outage
        self._db: Dialect | None = None
        self._prepared: object = None  # The driver's connection, once it is set up.
        self._failures = 0
        self._reported: dict[tuple[str, type], float] = {}  # When each fault was last logged.
        self.last_error = 0.0, ""  # When, and what.

    @property
    def is_down(self) -> bool:
        return bool(self._failures)

    def _open(self) -> Dialect:
        if self._db is None:
            connections[self.alias] = connection = control_connection(self.alias)
            if self._gives_way:
                connection.execute_wrappers.append(self._give_way)
            self._db = dialects.of(connection)
        if self._db.connection.connection is not self._prepared or not self._prepared:
            self._db.connection.ensure_connection()
            self._db.prepare_control()
            self._prepared = self._db.connection.connection
        return self._db

    def _give_way(self, execute: Callable[..., Any], *query: Any) -> Any:
        if not query[-1]["connection"].in_atomic_block:
            self.write_lock.give_way()
        return execute(*query)

    @contextmanager
    def reading(self) -> Iterator[Dialect]:
        yield (db := self._open())
        internals.forget_queries(db.connection)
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

    def lost_write_lock(self, error: Exception) -> bool:
        """Whether it only waited in vain for SQLite's one write lock, as every writer then does."""
        return self.is_busy(error) and (self._db is None or self._db.single_writer)

    def _takes_writes(self) -> bool:
        # Django may have replaced a connection that was lost inside a transaction.
        if not (self._db and self._prepared and self._db.connection.connection is self._prepared):
            return False
        try:
            self._db.run(_HARMLESS_WRITE)
        except (Error, WriteLockBusy) as error:
            return self.is_busy(error)
        return True

    def is_fault(self, error: Exception) -> bool:
        return not self.is_busy(error) and (not isinstance(error, Error) or self._takes_writes())

    def _reconnect(self) -> Dialect:
        if self._db:
            close_quietly(self._db.connection)
        return self._open()

    def rule_out_outage(self, error: Exception) -> None:
        """Raise unless the database takes writes. A statement too large can cost the connection."""
        if self.is_busy(error):
            raise error
        if not self._takes_writes():
            self._reconnect().run(_HARMLESS_WRITE)

    def pass_over(self, error: Exception, doing: str) -> None:
        """Report a fault, so that the caller can go on with other work. Raise any other error."""
        if not self.is_fault(error):
            raise error
        if self._report(error, doing) and isinstance(error, Error):
            self._reconnect()  # The session may be to blame, as a stale prepared statement is.

    def _report(self, error: Exception, doing: str) -> bool:
        """Log a fault about once a minute, and say whether this was the time."""
        self._remember(error)
        (now, reason), key = self.last_error, (doing, type(error))
        if key in self._reported and now < self._reported[key] + _REPORT_AGAIN_SECONDS:
            return False
        self._reported[key] = now
        trace = None if isinstance(error, Error) else error
        logger.error(
            "The runner failed to %s, and will try again: %r", doing, reason, exc_info=trace
        )
        return True

    def _remember(self, error: Exception) -> None:
        # A database's further lines may quote a row, arguments and all.
        line = str(error).partition("\n")[0]
        self.last_error = time.monotonic(), failures.clip(f"{type(error).__name__}: {line}", 300)

    def failed(self, error: Exception, doing: str) -> float:
        """Deal with an error, and return how long to wait before the next try."""
        self._remember(error)
        if self.is_busy(error):
            return _BUSY_SECONDS
        longest = min(_LONGEST_BACKOFF_SECONDS, conf.get().lease / 10)
        is_fault = self.is_fault(error)
        self.close()
        if is_fault:
            return 0 if self._report(error, doing) else longest
        self._failures += 1
        self._outage.errors += 1
        if self._failures == 1:
            return 0  # Servers drop idle connections. Only a second failure is news.
        self._outage.began(self, error)
        return min(_FIRST_BACKOFF_SECONDS * 2.0 ** min(self._failures - 2, 10), longest)

    def before_leaving(self, write: Callable[[], bool | None]) -> bool:
        """Make a runner's last writes. False if they fail, or if `write` returns that.

        It tries again after a busy lock or a dropped connection, but waits out no outage.
        """
        for _ in range(_LEAVING_TRIES):
            try:
                return write() is not False
            except Exception as error:
                if self.failed(error, "leave") > _BUSY_SECONDS:
                    break
        return False

    def close(self) -> None:
        if self._db:
            close_quietly(self._db.connection)
        self._db = None
