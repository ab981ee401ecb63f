"""Changes that have not committed yet. Only their writer sees them, laid over the shared map."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django.flags.rules import Rule
from porch_django.support import internals
from porch_django.support.threads import at_fork
from porch_django.values.flag_state import Changes, FlagState

# Oldest first. Empty nearly always, which is all that a warm read has to know.
pending: list["Draft"] = []

# The connection that last wrote in this context. Async code finds its drafts by it, since
# `connections` gives an event loop other connections than the thread that wrote.
_writer: ContextVar[BaseDatabaseWrapper | None] = ContextVar("porch_flag_writer", default=None)


class Draft:
    def __init__(self, alias: str, changes: Changes, publish: Callable[[], None]) -> None:
        self.connection = connections[alias]
        self.changes = changes
        self.rules = {
            name: Rule(name, after) if after else None for name, (_, after) in changes.items()
        }
        self._publish = publish

    def __call__(self) -> None:
        self._publish()
        # Unless a test runs the callbacks of a transaction that is still open.
        if not self.is_open():
            self.drop()

    def is_open(self) -> bool:
        # Django announces no rollback, but forgets the callbacks of what it has rolled back.
        return internals.awaits_commit(self.connection, self)

    def drop(self) -> None:
        with suppress(ValueError):
            pending.remove(self)


def add(alias: str, changes: Changes, publish: Callable[[], None]) -> None:
    """Show `changes` to this transaction, and call `publish` as soon as it commits."""
    draft = Draft(alias, changes, publish)
    internals.on_commit_first(draft.connection, draft)
    pending.append(draft)
    _writer.set(draft.connection)


def _open() -> list[Draft]:
    for draft in pending.copy():
        if not draft.is_open():
            draft.drop()
    return pending.copy()


def own(name: str) -> Draft | None:
    """The caller's latest uncommitted change to this flag."""
    for draft in reversed(_open()):
        if name in draft.rules and draft.connection is _connection(draft.connection.alias):
            return draft
    return None


def _connection(alias: str) -> BaseDatabaseWrapper | None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return connections[alias]
    return _writer.get()


def undo(states: dict[str, FlagState]) -> None:
    """Take uncommitted changes out of rows that were read with them."""
    for draft in reversed(_open()):
        for name, (before, _) in draft.changes.items():
            if before:
                states[name] = before
            else:
                states.pop(name, None)


at_fork(after_in_child=pending.clear)
