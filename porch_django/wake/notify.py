"""Pokes between hosts, on PostgreSQL: NOTIFY and LISTEN."""

import selectors
import threading
from collections.abc import Callable
from contextlib import suppress

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.support import logs, thread_groups

logger = logs.SafeLogger(__name__)

_CHANNEL = "porch_jobs"
_CHECK_SECONDS = 0.25
_RETRY_SECONDS = 1


def send(connection: BaseDatabaseWrapper, hint: str) -> None:
    # After the commit: inside a transaction, NOTIFY makes all writers commit one at a time.
    if (db := dialects.of(connection)).notifies:
        db.notify(_CHANNEL, hint)


class Listener:
    """Calls `wake` with each poke's hint. `connect` must return a connection for it alone."""

    def __init__(self, connect: Callable[[], BaseDatabaseWrapper], wake: Callable[[str], None]):
        self._connect = connect
        self._wake = wake
        self._stopped = threading.Event()

    def start(self) -> None:
        thread_groups.start("porch-listen", self._run)

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        db = dialects.of(self._connect())
        while db.notifies and not self._stopped.is_set():
            try:
                with db.connection.wrap_database_errors:
                    self._listen(db)
                return
            except (Error, OSError):
                pass  # The runner reports outages.
            finally:
                with suppress(Error):
                    db.connection.close()
            self._stopped.wait(_RETRY_SECONDS)

    def _listen(self, db: Dialect) -> None:
        if (descriptor := db.listen(_CHANNEL)) is None:
            logger.info("Behind a pooler: jobs from other hosts start within POLL_INTERVAL.")
            return
        self._wake("")  # For the pokes sent while nobody listened.
        with selectors.DefaultSelector() as selector:
            selector.register(descriptor, selectors.EVENT_READ)
            while not self._stopped.is_set():
                for hint in db.notifications() if selector.select(_CHECK_SECONDS) else ():
                    self._wake(hint)
