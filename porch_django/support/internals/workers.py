"""The private names of Django, asgiref and asyncio that keep one job apart from the next."""

import asyncio
import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext
from django.utils.functional import cached_property


@functools.cache
def is_orm_module(name: str) -> bool:
    """Whether the module writes only the SQL of querysets, models and transactions."""
    modules = r"models\.sql\.compiler|backends\.\w+\.(base|compiler|features|psycopg_any)"
    return bool(re.fullmatch(rf"django\.db\.({modules})", name))


class WrapperState:
    """Tells whether a connection's Python side was changed, as by django-tenants' `set_schema`."""

    # The backend changes these as it works.
    _BOOKKEEPING = frozenset(
        (
            *("_named_cursor_idx", "commit_on_exit", "connection", "errors_occurred"),
            *("health_check_done", "run_commit_hooks_on_set_autocommit_on", "savepoint_state"),
            "search_path_set_schemas",  # django-tenants' note of what it has told the server.
        )
    )

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._live = vars(connection)
        self._expected = self._copy()

    def _copy(self) -> dict[str, Any]:
        return {k: v.copy() if type(v) in (list, dict) else v for k, v in self._live.items()}

    def _differences(self, before: dict[str, Any]) -> list[str]:
        live = self._live
        return [k for k in live if k not in before or not _is_same(live[k], before[k])]

    @contextmanager
    def accepting_changes(self) -> Iterator[None]:
        """What the block changes counts as how the connection was opened."""
        before = self._copy()
        yield
        after = self._copy()
        self._expected.update({name: after[name] for name in self._differences(before)})

    def changed(self) -> bool:
        if _is_same(self._live, self._expected):
            return False
        if not self._connection.needs_rollback:
            self._connection.rollback_exc = None  # Django keeps the last error, and its frames.
        for name in self._differences(self._expected):
            declared = getattr(type(self._connection), name, None)
            if not (name in self._BOOKKEEPING or isinstance(declared, cached_property)):
                return True
        self._expected = self._copy()  # So that the next call takes the quick way out.
        return False


def _is_same(one: object, other: object) -> bool:
    try:
        return one is other or bool(one == other)
    except Exception:  # The app's own `__eq__`.
        return False


@contextmanager
def kept_open(connection: Any) -> Iterator[None]:
    """Make `close_old_connections()` pass over it, as it would a connection with no transaction."""
    connection.close_if_unusable_or_obsolete = lambda: None
    try:
        yield
    finally:
        del connection.close_if_unusable_or_obsolete


def was_closed_in_transaction(connection: Any) -> bool:
    return bool(connection.closed_in_transaction)


@contextmanager
def async_to_sync_on(loop: Any) -> Iterator[None]:
    """Make this thread's `async_to_sync` use a running loop, as it does in a view under ASGI."""
    state = vars(SyncToAsync.threadlocal)
    before = state.copy()
    state.update(main_event_loop=loop, main_event_loop_pid=os.getpid(), task_context=None)
    try:
        yield
    finally:
        state.clear()
        state.update(before)


class OwnSyncThread(ThreadSensitiveContext):
    """Gives the ORM calls under an `asyncio.run()` a thread that ends with this block.

    Otherwise they go to one thread, and so one connection, that the whole process shares.
    asgiref starts the thread at the first such call.
    """

    def __enter__(self) -> None:
        self._token = SyncToAsync.thread_sensitive_context.set(self)
        if self._executor:
            SyncToAsync.context_to_thread_executor[self] = self._executor

    def __exit__(self, *error: object) -> None:
        SyncToAsync.thread_sensitive_context.reset(self._token)
        if executor := SyncToAsync.context_to_thread_executor.pop(self, None):
            executor.shutdown()


def forget_running_loop() -> None:
    """Playwright's sync API marks its thread as running a loop, where Django refuses to query."""
    asyncio._set_running_loop(None)
