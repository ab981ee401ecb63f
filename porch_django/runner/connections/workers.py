"""A worker thread's database connections: kept between jobs, and never passed on dirty."""

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.runner.connections.control import Outage, close_quietly, unpooled_connection
from porch_django.support import internals

# A server may drop a connection at any time. Asking this often costs a busy thread under 1%.
_TRUSTED_SECONDS = 0.02


class WorkerConnections:
    """Closing them after each job, as Django does after a request, costs most of the speed."""

    def __init__(self, outage: Outage) -> None:
        self._outage = outage
        self._errors_seen = 0
        self._trusted_until = 0.0
        self._own: dict[BaseDatabaseWrapper, Dialect | None] = {}
        for alias in connections:
            self._open(alias)

    def _open(self, alias: str) -> None:
        connections[alias] = connection = unpooled_connection(alias)
        db = dialects.of(connection) if connection.vendor in dialects.BY_VENDOR else None
        if db:
            db.watch_transactions()
        self._own[connection] = db

    def _replace(self, connection: BaseDatabaseWrapper) -> None:
        # A wrapper that was closed inside `atomic()` refuses to connect again.
        close_quietly(connection)
        del self._own[connection]
        self._open(connection.alias)

    def check(self, now: float) -> None:
        """Before a job: drop the connections that no longer work."""
        if now > self._trusted_until or self._errors_seen != self._outage.errors:
            self._errors_seen = self._outage.errors
            for connection in list(self._own):
                if connection.connection is not None and not connection.is_usable():
                    self._replace(connection)
            self._trusted_until = now + _TRUSTED_SECONDS

    def tidy(self) -> bool:
        """After the app's code: roll back any transaction left open, and say if there was one."""
        abandoned = False
        for connection, db in list(self._own.items()):
            if internals.left_managed_state(connection):
                abandoned = True
                self._replace(connection)
            elif connection.connection is not None:
                internals.forget_queries(connection)
                broken = internals.had_errors(connection) and not connection.is_usable()
                if (is_open := self._in_transaction(db)) is not False or broken:
                    abandoned |= bool(is_open)
                    self._replace(connection)
        return abandoned

    @staticmethod
    def _in_transaction(db: Dialect | None) -> bool | None:
        """None if the connection is closed or broken."""
        try:
            return bool(db and db.in_transaction())
        except Exception:
            return None

    def close(self) -> None:
        for connection in self._own:
            close_quietly(connection)
