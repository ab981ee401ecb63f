"""A process that a handler forks must end with the handler, and hold nothing of the runner's."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from porch_django.support import internals
from porch_django.support.threads import at_fork

_pid = os.getpid()  # Asking twice for each job would be a tenth of a short job's cost.
_withheld: list[int] = []
_connections: WeakValueDictionary[int, BaseDatabaseWrapper] = WeakValueDictionary()
_forking = threading.local()


def call(handler: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    pid = _pid
    try:
        value = handler(**arguments)
    except BaseException as error:
        if _pid != pid:
            _end(error)
        raise
    if _pid != pid:
        _end(SystemExit())
    return value


def _end(error: BaseException) -> NoReturn:
    """With no clean-up: a commit, a rollback or a close would act on the parent's connections."""
    status = 1
    with suppress(Exception):
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        else:
            traceback.print_exception(error)
        sys.stdout.flush()
    os._exit(status)


def withhold(descriptor: int) -> None:
    """Keep it from forks, since another process takes its closing for the end of this one."""
    _withheld.append(descriptor)


def withhold_connections() -> None:
    """A fork that shared one would keep a dead runner's transaction open, or end a live one's."""
    connection_created.connect(_note)


def _note(*, connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    # A fork inherits none of SQLite's locks, and the runner uses no pool.
    if connection.vendor != "sqlite" and not connection.settings_dict["OPTIONS"].get("pool"):
        _connections[id(connection)] = connection


def _before_fork() -> None:
    # Those of other threads would be freed in the fork, and a driver then tells the server so.
    _forking.connections = [reference() for reference in _connections.valuerefs()]


def _after_fork() -> None:
    global _pid
    _pid = os.getpid()
    while _withheld:
        os.close(_withheld.pop())
    for connection in _forking.connections:
        with suppress(Exception):  # It is not open, or is another thread's to close.
            _disconnect(connection)
    _forking.connections.clear()


def _disconnect(connection: BaseDatabaseWrapper) -> None:
    """Without a word to the server. The fork's next query opens a connection of its own."""
    driver = connection.connection
    descriptor = getattr(driver, "_sock", driver).fileno()  # PyMySQL has only the socket.
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, descriptor, inheritable=False)
    os.close(nowhere)
    internals.forget_transaction(connection)
    # porch's own watch over the job's transaction, which the fork is no part of.
    connection.execute_wrappers[:] = [
        wrapper
        for wrapper in connection.execute_wrappers
        if not getattr(wrapper, "__module__", "").startswith("porch_django.")
    ]
    connection.close()


at_fork(
    before=_before_fork,
    after_in_parent=lambda: _forking.connections.clear(),
    after_in_child=_after_fork,
)
