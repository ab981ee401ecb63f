"""Sharing SQLite's one write lock: among a runner's threads, and with the rest of the project."""

import threading
import time

# A waiting writer tries every 100 ms and gives up after 5 s. A runner that has been holding the
# lock leaves it free for longer than the one, twice within the other. Periods follow the wall
# clock, so that all the runners of a host pause together.
_PERIOD_SECONDS = 2
_PAUSE_SECONDS = 0.105
_GREEDY_SECONDS = _PERIOD_SECONDS * 0.7


class Turns:
    """Threads queue here and not in SQLite, where each would sleep blindly and try again."""

    def __init__(self, needed: bool) -> None:
        self.needed = needed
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
            self._let_others_write()
            self._taken_at = time.monotonic()
        return taken

    def give_back(self) -> None:
        self._held_seconds += time.monotonic() - self._taken_at
        self._lock.release()

    def _let_others_write(self) -> None:
        period = int(time.time() / _PERIOD_SECONDS)
        if period != self._period:
            if self._held_seconds > _GREEDY_SECONDS:
                time.sleep(_PAUSE_SECONDS)
            self._period, self._held_seconds = period, 0
