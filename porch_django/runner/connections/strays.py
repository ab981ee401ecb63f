"""Connections that a handler opens outside its worker's: on its own threads, or for a new alias."""

import os
import threading
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from porch_django.runner.connections.control import close_quietly
from porch_django.support import internals

_thread = threading.local()


class _Opened:
    """Closes a thread's connections as it ends. Django leaves that to the garbage collector."""

    def __init__(self) -> None:
        self.wrappers: set[BaseDatabaseWrapper] = set()
        self._owner = os.getpid(), threading.get_ident()

    def __del__(self, getpid: Any = os.getpid, get_ident: Any = threading.get_ident) -> None:
        if self._owner == (getpid(), get_ident()):  # A fork must not close its parent's.
            for wrapper in self.wrappers:
                close_quietly(wrapper)


def watch() -> None:
    connection_created.connect(_note)


def _note(*, connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    if threading.current_thread() is not threading.main_thread() and _is_installed(connection):
        opened_here().add(connection)


def _is_installed(wrapper: BaseDatabaseWrapper) -> bool:
    """Whether it is in this thread's `connections`. Any other belongs to the code that made it."""
    return wrapper in connections.all(initialized_only=True) and not wrapper.allow_thread_sharing


def opened_here() -> set[BaseDatabaseWrapper]:
    if not hasattr(_thread, "opened"):
        _thread.opened = _Opened()
    opened: _Opened = _thread.opened
    # A long-lived thread may replace its wrappers many times.
    opened.wrappers -= {wrapper for wrapper in opened.wrappers if wrapper.connection is None}
    return opened.wrappers


def close_installed(wrappers: set[BaseDatabaseWrapper]) -> bool:
    """Close and forget them, and say whether one was in a transaction."""
    left_open = any(map(internals.left_managed_state, wrappers))
    while wrappers:
        close_quietly(wrapper := wrappers.pop())
        if _is_installed(wrapper):
            del connections[wrapper.alias]
    return left_open
