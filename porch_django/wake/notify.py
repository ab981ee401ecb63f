"""Pokes between hosts, on PostgreSQL: NOTIFY and LISTEN."""

import selectors
import threading
from collections.abc import Callable
from typing import Any

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django import logs

logger = logs.Guarded(__name__)

_CHANNEL = "porch_jobs"
_CHECK_SECONDS = 0.25
_RETRY_SECONDS = 1


def send(connection: BaseDatabaseWrapper, tip: str) -> None:
    # After the commit: inside a transaction, NOTIFY makes all writers commit one at a time.
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_notify(%s, %s)", (_CHANNEL, tip))


class Listener:
    """Calls `wake` with each poke's tip. `connect` must return a connection for it alone."""

    def __init__(self, connect: Callable[[], BaseDatabaseWrapper], wake: Callable[[str], None]):
        self._connect = connect
        self._wake = wake
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="porch-listen", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        connection = self._connect()
        while connection.vendor == "postgresql" and not self._stopped.is_set():
            try:
                with connection.wrap_database_errors:
                    self._listen(connection)
                return
            except Error:
                pass  # The runner reports outages.
            finally:
                connection.close()
            self._stopped.wait(_RETRY_SECONDS)

    def _listen(self, connection: BaseDatabaseWrapper) -> None:
        with connection.cursor() as cursor:
            driver = connection.connection
            # A pooler makes up the process id that it reports on connecting. Through one, LISTEN
            # would stay on a shared session and pile notifications up in other clients' memory.
            cursor.execute("SELECT pg_backend_pid()")
            if cursor.fetchone() != (driver.info.backend_pid,):
                logger.info("Behind a pooler: jobs from other hosts start within POLL_INTERVAL.")
                return
            cursor.execute(f"LISTEN {_CHANNEL}")
        self._wake("")  # For the pokes sent while nobody listened.
        with selectors.DefaultSelector() as selector:
            selector.register(driver.fileno(), selectors.EVENT_READ)
            while not self._stopped.is_set():
                for tip in _received(driver) if selector.select(_CHECK_SECONDS) else ():
                    self._wake(tip)


def _received(driver: Any) -> set[str]:
    if hasattr(driver, "pgconn"):  # psycopg 3
        driver.pgconn.consume_input()
        return {n.extra.decode(errors="replace") for n in iter(driver.pgconn.notifies, None)}
    driver.poll()
    notifications, driver.notifies = driver.notifies, []
    return {notification.payload for notification in notifications}
