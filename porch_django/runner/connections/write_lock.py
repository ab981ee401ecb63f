"""Sharing SQLite's one write lock: among a runner's threads, and with the rest of the project."""

import enum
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


class Rank(enum.Enum):
    """Who waits for whom. A thread that is waiting keeps out new ones of any lower rank."""

    JOB = enum.auto()
    CONTROL = enum.auto()
    HEARTBEAT = enum.auto()


class WriteLock:
    """Threads queue here and not in SQLite, where each would sleep blindly and try again."""

    def __init__(self, version: Callable[[], object]) -> None:
        """`version` changes when a connection other than the calling thread's commits."""
        self._version = version
        self._contended_until = 0.0
        self._lock = threading.Lock()
        self._turnstile = threading.Lock()  # Held by a control thread while it waits.
        self._gate = threading.Lock()  # Held by the heartbeat while it waits.
        self._period = 0
        self._held_seconds = 0.0
        self._acquired_at = 0.0

    @property
    def heartbeat_waits(self) -> bool:
        return self._gate.locked()

    def acquire(self, timeout: float, rank: Rank = Rank.JOB) -> bool:
        timeout = max(timeout, 0)
        if rank is Rank.HEARTBEAT:
            with self._gate:
                acquired = self._lock.acquire(timeout=timeout)
        else:
            acquired = self._queue(timeout, rank)
        if acquired:
            self._let_others_write(watch=rank is Rank.JOB)
            self._acquired_at = time.monotonic()
        return acquired

    def _queue(self, timeout: float, rank: Rank) -> bool:
        if self.heartbeat_waits and not _pass(self._gate, timeout):
            return False
        if rank is Rank.JOB:
            return _pass(self._turnstile, timeout) and self._lock.acquire(timeout=timeout)
        if not self._turnstile.acquire(timeout=timeout):
            return False
        acquired = self._lock.acquire(timeout=timeout)
        self._turnstile.release()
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


def _pass(barrier: threading.Lock, timeout: float) -> bool:
    if passed := barrier.acquire(timeout=timeout):
        barrier.release()
    return passed


class WriteLockBusy(Exception):
    """Another of the runner's threads is writing."""


class WriteLockHolder:
    """One thread's use of the lock. With no lock, as on a database server, it does nothing.

    It must be held around none of the app's code but an atomic handler. Other runners would see
    the database free and this one's heartbeat stopped, and take its jobs.
    """

    def __init__(self, lock: WriteLock | None, rank: Rank = Rank.JOB) -> None:
        self._lock = lock
        self._rank = rank
        self._held: WriteLock | None = None

    def acquire(self, timeout: float) -> None:
        if self._lock and not self._lock.acquire(timeout, self._rank):
            raise WriteLockBusy
        self._held = self._lock

    def release(self) -> None:
        """Does nothing if the lock is not held."""
        if lock := self._held:
            self._held = None
            lock.release()

    def give_way(self) -> None:
        """Let a waiting heartbeat write first. Call it between transactions."""
        if self._held and self._held.heartbeat_waits:
            self.release()
            self.acquire(_REACQUIRE_SECONDS)

    @contextmanager
    def released(self) -> Iterator[None]:
        """Afterwards it queues for the lock again, and may raise `WriteLockBusy`."""
        held = self._held
        self.release()
        yield
        if held:
            self.acquire(_REACQUIRE_SECONDS)
