"""Pokes: "look at the jobs table now", sent to every runner that can be reached.

A poke may carry a hint: text that says where its one new job is, so that a runner needn't search.
"""

import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.transaction import TransactionManagementError

from porch_django.support import logs
from porch_django.support.threads import at_fork
from porch_django.wake import notify, sockets
from porch_django.wake.throttle import Throttle

logger = logs.SafeLogger(__name__)

# The runners of this process, by the name of their socket.
local: dict[str, Callable[[str], None]] = {}
_owed: WeakKeyDictionary[BaseDatabaseWrapper, str] = WeakKeyDictionary()
_throttle = Throttle()


def send(alias: str, hint: str = "") -> None:
    """Poke now. Never raises: the work is committed, and a sweep will find it."""
    try:
        for wake in list(local.values()):
            wake(hint)
        if (admitted := _throttle.admit(time.monotonic(), hint)) is not None:
            sockets.send(alias, admitted, skip=local)
            notify.send(connections[alias], admitted)
    except Exception as error:
        logger.warning("A poke failed, so runners will find the job at their next sweep: %r", error)


def send_on_commit(connection: BaseDatabaseWrapper, hint: str = "") -> None:
    """Poke once the caller's transaction commits, once however many jobs it holds."""

    def poke() -> None:
        if connection in _owed:
            send(connection.alias, _owed.pop(connection))

    # Every call registers, since a savepoint's rollback drops the callbacks made inside it.
    _owed[connection] = "" if connection in _owed else hint
    try:
        connection.on_commit(poke)
    except TransactionManagementError:
        # With autocommit off Django never learns of the commit, so the sweep has to serve.
        del _owed[connection]


at_fork(after_in_child=local.clear)
