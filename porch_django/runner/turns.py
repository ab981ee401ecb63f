"""Sharing SQLite's one write lock: among a runner's threads, and with the rest of the project."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class _Rhythm(NamedTuple):
    """How often a runner that has been holding the lock leaves it free, and for how long.

    Periods follow the wall clock, so that the pauses of a host's runners can coincide.
    """

    period: float
    pause: float


# A waiting writer tries at least every 25 ms at first, later every 100 ms, and gives up after 5 s.
_ALONE = _Rhythm(2, 0.105)
_IN_COMPANY = _Rhythm(0.125, 0.027)
_COMPANY_SECONDS = 5
_GREEDY_SHARE = 0.6
_RETURN_SECONDS = 5


class Turns:
    """Threads queue here and not in SQLite, where each would sleep blindly and try again."""

    def __init__(self, needed: bool, version: Callable[[], object]) -> None:
        """`version` changes when a connection other than the calling thread's commits."""
        self.needed = needed
        self._version = version
        self._company_until = 0.0
        self._lock = threading.Lock()
        self._door = threading.Lock()
        self._period = 0
        self._held_seconds = 0.0
        self._taken_at = 0.0

    def take(self, timeout: float, *, urgent: bool = False) -> bool:
        """An urgent thread keeps the door shut while it waits, so that jobs can't starve it."""
        timeout = max(timeout, 0)
        if not self._door.acquire(timeout=timeout):
            return False
        if not urgent:
            self._door.release()
        taken = self._lock.acquire(timeout=timeout)
        if urgent:
            self._door.release()
        if taken:
            self._let_others_write(watch=not urgent)
            self._taken_at = time.monotonic()
        return taken

    def give_back(self) -> None:
        self._held_seconds += time.monotonic() - self._taken_at
        self._lock.release()

    def _let_others_write(self, watch: bool) -> None:
        rhythm = _IN_COMPANY if time.monotonic() < self._company_until else _ALONE
        period = int(time.time() / rhythm.period)
        if period != self._period:
            if self._held_seconds > rhythm.period * _GREEDY_SHARE:
                before = watch and self._version()
                time.sleep(rhythm.pause)
                if watch and self._version() != before:
                    self._company_until = time.monotonic() + _COMPANY_SECONDS
            self._period, self._held_seconds = period, 0


class NoTurn(Exception):
    """Another of the runner's threads is writing."""


class Turn:
    """One thread's hold on the turn. It must cover none of the app's code but an atomic handler.

    Other runners would see the lock free and this one's heartbeat stopped, and take its jobs.
    """

    def __init__(self, turns: Turns, *, urgent: bool = False) -> None:
        self._turns = turns
        self._urgent = urgent
        self._held = False

    def take(self, timeout: float) -> None:
        if self._turns.needed:
            if not self._turns.take(timeout, urgent=self._urgent):
                raise NoTurn
            self._held = True

    def end(self) -> None:
        if self._held:
            self._held = False
            self._turns.give_back()

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Afterwards it queues for the turn again, and may raise `NoTurn`."""
        held = self._held
        self.end()
        yield
        if held:
            self.take(_RETURN_SECONDS)
