"""Changes that have not committed yet. Only their writer sees them, laid over the shared map."""

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django.flags.rules import Rule
from porch_django.support import internals
from porch_django.support.threads import at_fork, in_event_loop
from porch_django.values.flag_revision import Changes

# By flag and then by writer, oldest first, so that a read looks at no drafts but its own.
# Empty nearly always, which is all that a warm read has to know.
pending: dict[str, dict[BaseDatabaseWrapper, list["Draft"]]] = {}
_lock = threading.Lock()  # For changes to `pending`.

# The connection that last wrote in this context. Async code finds its drafts by it, since
# `connections` gives an event loop other connections than the thread that wrote.
_writer: ContextVar[BaseDatabaseWrapper | None] = ContextVar("porch_flag_writer", default=None)


class Draft:
    def __init__(self, alias: str, changes: Changes, publish: Callable[[], None]) -> None:
        self.connection = connections[alias]
        self.thread = threading.get_ident()
        self.changes = changes
        self.rules = {
            name: Rule(name, after.state) if after else None for name, (_, after) in changes.items()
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

    def is_callers(self) -> bool:
        if self.connection is not _writer.get() and self.thread != threading.get_ident():
            return False  # The usual answer, and much quicker than asking `connections`.
        callers = _writer.get() if in_event_loop() else connections[self.connection.alias]
        return self.connection is callers

    def drop(self) -> None:
        with _lock:
            for name in self.changes:
                with suppress(KeyError, ValueError):
                    pending[name][self.connection].remove(self)
                    if not pending[name][self.connection]:
                        del pending[name][self.connection]
                    if not pending[name]:
                        del pending[name]


def add(alias: str, changes: Changes, publish: Callable[[], None]) -> None:
    """Show `changes` to this transaction, and call `publish` as soon as it commits."""
    draft = Draft(alias, changes, publish)
    internals.on_commit_first(draft.connection, draft)
    with _lock:
        for name in changes:
            pending.setdefault(name, {}).setdefault(draft.connection, []).append(draft)
    _writer.set(draft.connection)


def own(name: str) -> Draft | None:
    """The caller's latest uncommitted change to this flag."""
    for stack in pending.get(name, {}).copy().values():
        while (top := stack[-1:]) and top[0].is_callers():
            if top[0].is_open():
                return top[0]
            top[0].drop()
    return None


def _all() -> list[tuple[str, Draft]]:
    with _lock:
        stacks = [(name, stack) for name in pending for stack in pending[name].values()]
        return [(name, draft) for name, stack in stacks for draft in stack]


def drop_abandoned() -> None:
    """Forget the drafts of transactions that were rolled back, which nobody may ask for again."""
    for _, draft in _all():
        if not draft.connection.in_atomic_block and not draft.is_open():
            draft.drop()


def undone(rules: dict[str, Rule]) -> dict[str, Rule]:
    """Rules that were read with uncommitted changes, without those."""
    replaced = {n: draft.changes[n][0] for n, draft in reversed(_all()) if draft.is_open()}
    kept = {name: rule for name, rule in rules.items() if name not in replaced}
    return kept | {name: Rule(name, was.state) for name, was in replaced.items() if was}


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    pending.clear()


at_fork(after_in_child=_after_fork)
