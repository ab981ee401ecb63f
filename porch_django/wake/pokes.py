"""Pokes: "look at the jobs table now", sent to every runner that can be reached."""

import logging
import os
import time
from collections.abc import Callable
from weakref import WeakSet

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.transaction import TransactionManagementError

from porch_django.wake import notify, sockets
from porch_django.wake.throttle import Throttle

logger = logging.getLogger(__name__)

# The runners of this process, by the name of their socket.
local: dict[str, Callable[[], None]] = {}
_owed: WeakSet[BaseDatabaseWrapper] = WeakSet()
_throttle = Throttle()


def send(alias: str) -> None:
    """Poke now. Never raises: the work is committed, and a sweep will find it."""
    try:
        for wake in list(local.values()):
            wake()
        if _throttle.allows(time.monotonic()):
            sockets.send(alias, skip=local)
            notify.send(connections[alias])
    except Exception as error:
        logger.warning("A poke failed, so runners will find the job at their next sweep: %r", error)


def send_on_commit(connection: BaseDatabaseWrapper) -> None:
    """Poke once the caller's transaction commits, once however many jobs it holds."""

    def poke() -> None:
        if connection in _owed:
            _owed.discard(connection)
            send(connection.alias)

    # Every call registers, since a savepoint's rollback drops the callbacks made inside it.
    _owed.add(connection)
    try:
        connection.on_commit(poke)
    except TransactionManagementError:
        # With autocommit off Django never learns of the commit, so the sweep has to serve.
        _owed.discard(connection)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=local.clear)
