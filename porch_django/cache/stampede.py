"""Stampede protection: the first caller to miss a key computes it, and the others wait for that.

Nothing here knows where entries are kept. A backend has one `Computations` for each set of
entries. `FifoCache` calls `detach` whenever a key is written or deleted, and stores a computed
entry only while `is_attached` holds, with no write able to come between that test and the storing.
`SharedCache` can't see other processes' writes, so its keys name a reservation in the table.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Generic, TypeVar, cast
from weakref import WeakSet

from porch_django.support.threads import at_fork

# Seconds after which a waiter computes for itself. The leader may be stuck on something that the
# waiter holds and that cannot be seen from here, such as a row lock.
MAX_WAIT = 30.0

E = TypeVar("E", bound=tuple[Any, ...])  # An entry, in its backend's form.
# What waiters receive: the entry, or None if the computation raised or was cancelled.
Outcome = Future[Any]


class Computation:
    """One call of a caller's function."""

    __slots__ = ("cancelled", "done", "key", "outcome", "started", "thread", "waited_for")

    def __init__(self, key: str) -> None:
        self.key = key
        self.thread = threading.get_ident()
        self.started = 0.0
        self.done = self.cancelled = False
        self.waited_for: list[Computation] = []
        self.outcome: Outcome | None = None  # Costly, so the first waiter makes it.

    def depends_on_caller(self, blocking: bool) -> bool:
        """Whether this cannot finish while the caller waits for it."""
        if self in _enclosing.get() or (blocking and self.thread == threading.get_ident()):
            return True
        return any(other.depends_on_caller(blocking) for other in self.waited_for if not other.done)


class Computations(Generic[E]):
    """The computations under way for one set of entries."""

    __slots__ = ("__weakref__", "attached")

    def __init__(self) -> None:
        # For each key, an ordered set of those that began after its last invalidation. There are
        # several when a caller could not wait. The newest is the leader, which new callers join.
        self.attached: dict[str, dict[Computation, None]] = {}
        with _lock:
            _instances.add(self)

    def detach(self, key: str) -> None:
        """What is being computed for the key is out of date: no later caller may get it."""
        self.attached.pop(key, None)

    def detach_all(self) -> None:
        self.attached.clear()

    def is_attached(self, computation: Computation) -> bool:
        return computation in self.attached.get(computation.key, ())

    def run(self, key: str, compute: Callable[[Computation], E], *, wait: bool) -> E:
        """The entry from `compute` or, with `wait`, from the key's leader if it has one."""
        mine, deadline = Computation(key), time.monotonic() + MAX_WAIT
        while joined := self._join(mine, wait, blocking=True):
            leader, outcome = joined
            with suppress(TimeoutError):
                if entry := outcome.result(deadline - time.monotonic()):
                    return cast(E, entry)
            wait = _may_wait_again(leader, deadline)
        entry, token = None, _enclosing.set((*_enclosing.get(), mine))
        try:
            entry = compute(mine)
            return entry
        finally:
            self._finish(mine, entry)
            _enclosing.reset(token)

    async def arun(
        self, key: str, compute: Callable[[Computation], Awaitable[E]], *, wait: bool
    ) -> E:
        mine, deadline = Computation(key), time.monotonic() + MAX_WAIT
        while joined := self._join(mine, wait, blocking=False):
            leader, outcome = joined
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    if entry := await asyncio.wrap_future(outcome):
                        return cast(E, entry)
            wait = _may_wait_again(leader, deadline)
        entry, token = None, _enclosing.set((*_enclosing.get(), mine))
        try:
            entry = await compute(mine)
            return entry
        except asyncio.CancelledError:
            mine.cancelled = True
            raise
        finally:
            self._finish(mine, entry)
            _enclosing.reset(token)

    def _join(
        self, mine: Computation, wait: bool, *, blocking: bool
    ) -> tuple[Computation, Outcome] | None:
        """The leader to wait for. With None, `mine` is attached and the caller is to compute."""
        with _lock:
            attached, now = self.attached.setdefault(mine.key, {}), time.monotonic()
            leader = next(reversed(attached)) if wait and attached else None
            # A leader that never finishes must not delay every later miss.
            if not leader or now - leader.started > MAX_WAIT or leader.depends_on_caller(blocking):
                mine.started, attached[mine] = now, None
                return None
            for computation in _enclosing.get():
                computation.waited_for.append(leader)
            if leader.outcome is None:
                leader.outcome = Future()
                leader.outcome.set_running_or_notify_cancel()  # So no waiter cancels it for all.
            return leader, leader.outcome

    def _finish(self, computation: Computation, entry: E | None) -> None:
        with _lock:
            computation.done = True
            attached = self.attached.get(computation.key, {})
            attached.pop(computation, None)
            if not attached:
                self.attached.pop(computation.key, None)
        if computation.outcome:
            computation.outcome.set_result(entry)


def _may_wait_again(leader: Computation, deadline: float) -> bool:
    """Not after a failure: taking turns, the last of N waiters would sit through N failures."""
    return leader.cancelled and time.monotonic() < deadline


# Reentrant, because the garbage collector may finish an abandoned coroutine at any moment.
_lock = threading.RLock()
_instances: WeakSet[Computations[Any]] = WeakSet()
# The computations that the running code is part of. It follows tasks and `sync_to_async`.
_enclosing: ContextVar[tuple[Computation, ...]] = ContextVar("porch_computations", default=())


def _reset_after_fork() -> None:
    """A forked child has none of the threads that compute or wait."""
    global _lock
    _lock = threading.RLock()
    for computation in _enclosing.get():
        computation.outcome = None
    for computations in _instances:
        computations.detach_all()


at_fork(after_in_child=_reset_after_fork)
