"""One open connection of the cache's own. Each statement on it commits alone."""

import os
import selectors
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.db import Error, ProgrammingError
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django.db import dialects
from porch_django.db.database import Row
from porch_django.support.threads import outside_event_loop

_BUSY_SECONDS = 30


class NotMigrated(ProgrammingError):
    def __init__(self, alias: str) -> None:
        super().__init__(
            f"SharedCache has no table in the database {alias!r}. "
            f"Run `manage.py migrate --database {alias}`."
        )


class Session:
    """One thread uses it at a time."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self.connection = connection
        self.pid = os.getpid()
        self.dialect = dialects.of(connection)
        # Django's cursors would double the cost of a call, and refuse to run in an event loop.
        self.driver = connection.connection
        self.cursor = self.driver.cursor()
        self.driver_error: type[Exception] = connection.Database.Error  # type: ignore[attr-defined]
        self._socket = None
        if hasattr(self.driver, "fileno"):  # Not SQLite's, nor PyMySQL's.
            self._socket = selectors.DefaultSelector()
            self._socket.register(self.driver.fileno(), selectors.EVENT_READ)

    def was_dropped(self) -> bool:
        """Whether the server has closed it. Asking first spares a guess at what a failure did."""
        if self._socket:
            return bool(self._socket.select(0))  # To an idle client, a server says only goodbye.
        return not self.connection.is_usable()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        with suppress(self.driver_error):
            self.driver.close()

    def run(self, sql: str, params: Sequence[Any] = (), *, fetch: bool = False) -> Any:
        """The rows, or how many matched. If it loses a contest for a lock, it is repeated."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self.send(sql, params)
                return self.cursor.fetchall() if fetch else self.cursor.rowcount
            except self.driver_error as error:
                self._raise_unless_busy(error, deadline)
            time.sleep(0.001)

    def rows(self, sql: str, params: Sequence[Any] = ()) -> Sequence[Row]:
        rows: Sequence[Row] = self.run(sql, params, fetch=True)
        return rows

    def send(self, sql: str, params: Sequence[Any]) -> None:
        self.cursor.execute(sql, params)

    def _raise_unless_busy(self, driver_error: Exception, deadline: float) -> None:
        try:
            with self.connection.wrap_database_errors:
                raise driver_error
        except Error as error:
            if self.dialect.is_busy(error):
                if time.monotonic() < deadline:
                    return
            elif outside_event_loop(self.dialect.lacks_table, "wf_cache", error):
                raise NotMigrated(self.connection.alias) from error
            raise
