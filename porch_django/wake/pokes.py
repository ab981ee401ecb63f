"""Pokes: "look at the jobs table now", sent to every runner that can be reached.

A poke may carry a hint: text that names its one new job, so that a runner needn't search.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.transaction import TransactionManagementError

from porch_django.support import internals, logs
from porch_django.support.threads import at_fork
from porch_django.wake import notify, sockets
from porch_django.wake.throttle import Throttle

logger = logs.SafeLogger(__name__)

# The runners of this process, by the name of their socket.
local: dict[str, Callable[[str], None]] = {}
_owed: "WeakKeyDictionary[BaseDatabaseWrapper, _Owed]" = WeakKeyDictionary()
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


@dataclass(slots=True, eq=False)
class _Owed:
    """The poke that a transaction will send, and its place among the `on_commit` callbacks."""

    alias: str
    hint: str
    place: int

    def poke(self) -> None:
        self.place = -1
        send(self.alias, self.hint)

    def stands(self, connection: BaseDatabaseWrapper) -> bool:
        entries = internals.commit_callbacks(connection)
        return 0 <= self.place < len(entries) and entries[self.place][1] == self.poke


def tell(alias: str, hint: str) -> None:
    """Pass on a hint that only saves work. It is never thinned to a bare poke, and may be lost."""
    with suppress(Error, OSError):
        for wake in list(local.values()):
            wake(hint)
        sockets.send(alias, hint, skip=local)
        notify.send(connections[alias], hint)


def send_on_commit(connection: BaseDatabaseWrapper, hint: str = "") -> None:
    """Poke once the caller's transaction commits, once however many jobs it holds."""
    # Django walks all callbacks at each savepoint's rollback, so one must serve every job. A
    # rollback that drops it drops the jobs that came after it too.
    if (owed := _owed.get(connection)) and owed.stands(connection):
        owed.hint = ""
        return
    owed = _Owed(connection.alias, hint, len(internals.commit_callbacks(connection)))
    try:
        connection.on_commit(owed.poke)
    except TransactionManagementError:
        return  # With autocommit off Django never learns of the commit, so the sweep has to serve.
    _owed[connection] = owed


at_fork(after_in_child=local.clear)
