"""Sharing SQLite's one write lock: among a runner's threads, and with the rest of the project."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class _Pauses(NamedTuple):
    """How often a runner that has been holding the lock leaves it free, and for how long.

    Periods follow the wall clock, so that the pauses of a host's runners can coincide.
    """

    period: float
    length: float


# A waiting writer tries at least every 25 ms at first, later every 100 ms, and gives up after 5 s.
_UNCONTENDED = _Pauses(2, 0.105)
_CONTENDED = _Pauses(0.125, 0.027)
_CONTENDED_SECONDS = 5
_GREEDY_SHARE = 0.6
_REACQUIRE_SECONDS = 5


class WriteLock:
    """Threads queue here and not in SQLite, where each would sleep blindly and try again."""

    def __init__(self, version: Callable[[], object]) -> None:
        """`version` changes when a connection other than the calling thread's commits."""
        self._version = version
        self._contended_until = 0.0
        self._lock = threading.Lock()
        self._turnstile = threading.Lock()
        self._period = 0
        self._held_seconds = 0.0
        self._acquired_at = 0.0

    def acquire(self, timeout: float, *, urgent: bool = False) -> bool:
        """An urgent thread holds the turnstile while it waits, so that jobs can't starve it."""
        timeout = max(timeout, 0)
        if not self._turnstile.acquire(timeout=timeout):
            return False
        if not urgent:
            self._turnstile.release()
        acquired = self._lock.acquire(timeout=timeout)
        if urgent:
            self._turnstile.release()
        if acquired:
            self._let_others_write(watch=not urgent)
            self._acquired_at = time.monotonic()
        return acquired

    def release(self) -> None:
        self._held_seconds += time.monotonic() - self._acquired_at
        self._lock.release()

    def _let_others_write(self, watch: bool) -> None:
        pauses = _CONTENDED if time.monotonic() < self._contended_until else _UNCONTENDED
        period = int(time.time() / pauses.period)
        if period != self._period:
            if self._held_seconds > pauses.period * _GREEDY_SHARE:
                before = watch and self._version()
                time.sleep(pauses.length)
                if watch and self._version() != before:
                    self._contended_until = time.monotonic() + _CONTENDED_SECONDS
            self._period, self._held_seconds = period, 0


class WriteLockBusy(Exception):
    """Another of the runner's threads is writing."""


class WriteLockHolder:
    """One thread's use of the lock. With no lock, as on a database server, it does nothing.

    It must be held around none of the app's code but an atomic handler. Other runners would see
    the database free and this one's heartbeat stopped, and take its jobs.
    """

    def __init__(self, lock: WriteLock | None, *, urgent: bool = False) -> None:
        self._lock = lock
        self._urgent = urgent
        self._held: WriteLock | None = None

    def acquire(self, timeout: float) -> None:
        if self._lock and not self._lock.acquire(timeout, urgent=self._urgent):
            raise WriteLockBusy
        self._held = self._lock

    def release(self) -> None:
        """Does nothing if the lock is not held."""
        if lock := self._held:
            self._held = None
            lock.release()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Afterwards it queues for the lock again, and may raise `WriteLockBusy`."""
        held = self._held
        self.release()
        yield
        if held:
            self.acquire(_REACQUIRE_SECONDS)
