"""One computation per key at a time: the first caller leads, and the others wait for its entry."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar

from porch_django.cache.entries import Entry
from porch_django.threads import at_fork

# Seconds after which a waiter computes for itself. The leader may be stuck on something that the
# waiter holds and that cannot be seen from here, such as a row lock.
PATIENCE = 30.0


class Flight:
    """One computation in progress."""

    __slots__ = ("landing", "needs", "thread")

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.needs: list[Flight] = []  # The flights that this one's code has waited for.
        self.landing: Future[Entry | None] | None = None  # Costly, so the first waiter makes it.


# Reentrant, because the garbage collector may land an abandoned coroutine's flight at any moment.
_lock = threading.RLock()
_flights: dict[Hashable, Flight] = {}
# The flights that the running code is part of. It follows tasks and `sync_to_async`.
_inside: ContextVar[tuple[Flight, ...]] = ContextVar("porch_cache_flights", default=())


def once(key: Hashable, compute: Callable[[], Entry]) -> Entry:
    """The entry from `compute`, or from the same key's computation that is under way."""
    mine, deadline = Flight(), time.monotonic() + PATIENCE
    while landing := _join(key, mine, deadline, blocking=True):
        with suppress(TimeoutError):
            if entry := landing.result(deadline - time.monotonic()):
                return entry
    entry, token = None, _inside.set((*_inside.get(), mine))
    try:
        entry = compute()
        return entry
    finally:
        _land(key, mine, entry)
        _inside.reset(token)


async def aonce(key: Hashable, compute: Callable[[], Awaitable[Entry]]) -> Entry:
    mine, deadline = Flight(), time.monotonic() + PATIENCE
    while landing := _join(key, mine, deadline, blocking=False):
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                if entry := await asyncio.wrap_future(landing):
                    return entry
    entry, token = None, _inside.set((*_inside.get(), mine))
    try:
        entry = await compute()
        return entry
    finally:
        _land(key, mine, entry)
        _inside.reset(token)


def _join(
    key: Hashable, mine: Flight, deadline: float, *, blocking: bool
) -> Future[Entry | None] | None:
    """What to wait for, or None if the caller is to compute."""
    with _lock:
        leader = _flights.setdefault(key, mine)
        if leader is mine or _needs_caller(leader, blocking):
            return None
        if time.monotonic() >= deadline:
            _flights[key] = mine  # Or a leader that never lands would delay every later miss.
            return None
        for flight in _inside.get():
            flight.needs.append(leader)
        if leader.landing is None:
            leader.landing = Future()
            leader.landing.set_running_or_notify_cancel()  # Now no waiter can cancel it for all.
        return leader.landing


def _needs_caller(flight: Flight, blocking: bool) -> bool:
    """Whether the flight cannot land while the caller waits for it."""
    if flight in _inside.get() or (blocking and flight.thread == threading.get_ident()):
        return True
    return any(
        _needs_caller(needed, blocking) for needed in flight.needs if needed in _flights.values()
    )


def _land(key: Hashable, flight: Flight, entry: Entry | None) -> None:
    """With no entry the computation failed, and one of the waiters leads the next."""
    with _lock:
        if _flights.get(key) is flight:
            del _flights[key]
    if flight.landing:
        flight.landing.set_result(entry)


def _forget() -> None:
    """A forked child has none of the threads that lead these flights."""
    global _lock
    _lock = threading.RLock()
    for flight in _inside.get():
        flight.landing = None
    _flights.clear()


at_fork(after_in_child=_forget)
