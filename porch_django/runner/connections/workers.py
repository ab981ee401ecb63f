"""A worker thread's database connections. Each job gets them as they were opened.

Connecting costs more than a short job, so a connection is kept from one job to the next, but only
while it has run nothing except the ORM's own statements, with no error. Any other is closed.
"""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from django.db import DataError, IntegrityError, connections

from porch_django.db import dialects
from porch_django.runner.connections import sqlite_file, strays
from porch_django.runner.connections.control import Outage, close_quietly, unpooled_connection
from porch_django.support import internals, tenants
from porch_django.support.internals.workers import WrapperState, is_orm_module

# A server may drop a connection at any time. A check this often costs a busy thread under 1%.
_TRUSTED_SECONDS = 0.02
# After a failover, an old connection may go on reaching a server that is no longer the primary.
_MAX_AGE_SECONDS = 300
# The ORM can call any function, and these leave something in the session.
_SESSION_FUNCTION = re.compile(r"set_config|advisory_lock|get_lock|:=")
_UNKNOWN = object()


class _Connection:
    """Watches what a job does with one alias. It costs a job that doesn't use it no round trip."""

    def __init__(self, alias: str, outage: Outage) -> None:
        connections[alias] = self.wrapper = wrapper = unpooled_connection(alias)
        self._outage = outage
        self._cursors: WeakValueDictionary[int, Any] = WeakValueDictionary()  # Open ones, by id.
        self._used = False  # By the current job.
        self._raw = False  # It may have run SQL that the ORM didn't write.
        self._failed = False
        self._schema_changed = False  # The session has yet to hear of it.
        self._checked_at = self._expires = 0.0
        self._outage_errors = 0
        self._connect = wrapper.ensure_connection
        vars(wrapper).update(
            ensure_connection=self._ensure_connection,
            cursor=self._watched(wrapper.cursor),
            chunked_cursor=self._watched(wrapper.chunked_cursor),
        )
        wrapper.execute_wrappers.append(self._execute)
        self._state = WrapperState(wrapper)

    def _ensure_connection(self) -> None:
        # Taken first, since connecting calls this method again.
        schema_changed, self._schema_changed = self._schema_changed, False
        if not self._used:
            self._used = True
            self._check()
        if self.wrapper.connection is None:
            with self._state.accepting_changes():
                self._connect()
            self._raw = False  # What `connection_created` receivers ran is part of opening it.
            self._checked_at = time.monotonic()
            self._expires = self._checked_at + _MAX_AGE_SECONDS
        if schema_changed:
            # django-tenants sets the search path as it makes a cursor. Have that happen outside any
            # transaction, or a rollback, or use of the driver, would find the last tenant's.
            self.wrapper.cursor().close()
        self._note_caller()

    @contextmanager
    def changing_tenant(self) -> Iterator[None]:
        """The job's own tenant is no state of the job's: any thread can be given it."""
        with self._state.accepting_changes():
            yield
        self._schema_changed = hasattr(self.wrapper, "set_tenant")

    def _check(self) -> None:
        """At a job's first use, and not at its start: it may have waited for minutes since."""
        now = time.monotonic()
        trusted = now < self._checked_at + _TRUSTED_SECONDS
        if self.wrapper.connection is None or (
            trusted and self._outage_errors == self._outage.errors
        ):
            return
        self._checked_at, self._outage_errors = now, self._outage.errors
        stale = now > self._expires or sqlite_file.was_replaced(self.wrapper)
        if stale or not self.wrapper.is_usable():
            close_quietly(self.wrapper)

    def _watched(self, make_cursor: Callable[[], Any]) -> Callable[[], Any]:
        def cursor() -> Any:
            made = make_cursor()
            self._cursors[id(made)] = made
            made.close = partial(self._close_cursor, id(made), made.close)
            self._note_caller()
            return made

        return cursor

    def _close_cursor(self, key: int, close: Callable[[], object]) -> None:
        # Only once: an unfinished `iterator()` closes its cursor again as it is freed.
        if self._cursors.pop(key, None) is not None:
            close()

    def _note_caller(self) -> None:
        """Code other than the ORM that asks for a cursor or the driver may run any SQL."""
        module = sys._getframe(2).f_globals.get("__name__", "")
        if not (is_orm_module(module) or module.startswith("porch_django.")):
            self._raw = True

    def _execute(self, execute: Callable[..., Any], sql: Any, *rest: Any) -> Any:
        self._raw = self._raw or bool(_SESSION_FUNCTION.search(str(sql).lower()))
        try:
            return execute(sql, *rest)
        except (DataError, IntegrityError):
            raise  # These say nothing about the connection.
        except BaseException:
            self._failed = True
            raise

    def holds_state(self) -> bool:
        """Whether it may have a transaction, an open cursor or a setting that is the job's."""
        in_use = self._used and self.wrapper.connection is not None
        if in_use and (self._raw or self._cursors or not self._is_idle()):
            return True
        return self._state.changed() or connections[self.wrapper.alias] is not self.wrapper

    def _is_idle(self) -> bool:
        """A job may have gone to the driver itself, which Django never learns of."""
        with suppress(Exception):
            return (
                not internals.in_transaction(self.wrapper) and dialects.of(self.wrapper).is_idle()
            )
        return False

    def pass_on(self) -> bool:
        """Make it ready for another job, if it is as it was opened."""
        if self.holds_state():
            return False
        if self._used:
            self._used = False
            internals.forget_queries(self.wrapper)
            return not (self._failed or internals.had_errors(self.wrapper))
        return True

    def close(self) -> bool:
        """Says whether that rolled back a transaction which the job had left open."""
        for cursor in list(self._cursors.values()):
            with suppress(Exception):
                cursor.close()
        try:
            return internals.left_managed_state(self.wrapper) or self._has_uncommitted_writes()
        finally:
            close_quietly(self.wrapper)

    def _has_uncommitted_writes(self) -> bool:
        if self.wrapper.connection is None or not self._used:
            return False
        with suppress(Exception):  # The connection is broken, or its vendor is unknown.
            return dialects.of(self.wrapper).has_uncommitted_writes()
        return False


class WorkerConnections:
    """Make it on the thread that will use it."""

    def __init__(self, outage: Outage) -> None:
        self._outage = outage
        self._own = [_Connection(alias, outage) for alias in connections]
        self._strays = strays.opened_here()
        self._tenant: tenants.Tenant = None

    def activate(self, tenant: tenants.Tenant) -> None:
        """Be in this tenant's schema until the next call, whatever `tidy` replaces."""
        if tenant is not self._tenant:
            self._apply(tenant)

    def _apply(self, tenant: tenants.Tenant) -> None:
        self._tenant = _UNKNOWN  # If the project's hook raises, the next job must not skip this.
        with ExitStack() as stack:
            for own in self._own:  # That hook may pass the tenant on to a replica.
                stack.enter_context(own.changing_tenant())
            tenants.activate(tenant)
        self._tenant = tenant

    def hold_state(self) -> bool:
        """Whether the job's next query must come to this thread, to find things as it left them."""
        return any(own.holds_state() for own in self._own) or self._has_strays()

    def tidy(self) -> bool:
        """After the app's code. Says whether it left a transaction open, which is rolled back."""
        left_open = replaced = False
        for n, own in enumerate(self._own):
            if not own.pass_on():
                left_open |= own.close()
                self._own[n] = _Connection(own.wrapper.alias, self._outage)
                replaced = True
        if replaced and self._tenant not in (None, _UNKNOWN):
            self._apply(self._tenant)
        if self._has_strays():
            left_open |= strays.close_installed(self._strays)
        return left_open

    def _has_strays(self) -> bool:
        """Those of an alias that the job added or replaced."""
        if self._strays:
            self._strays -= {own.wrapper for own in self._own}
        return bool(self._strays)

    def close(self) -> None:
        for own in self._own:
            close_quietly(own.wrapper)
