import threading
from collections.abc import Callable

from porch_django.support import thread_groups

_LONGEST_SECONDS = 3600


class Timer:
    """A one-shot timer for a time on the database's clock."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._lock = threading.Lock()
        self._armed: tuple[int, threading.Event] | None = None
        self.generation = 0

    def arm(self, at: int | None, now: int) -> None:
        """Ring at `at`, in place of any earlier arming. None disarms."""
        with self._lock:
            if self._armed:
                if self._armed[0] == at:
                    return
                self._armed[1].set()
            self._armed = None
            self.generation += 1
            if at is not None:
                seconds = min((at - now) / 1000, _LONGEST_SECONDS)
                cancelled = threading.Event()
                thread_groups.start("porch-timer", self._wait, seconds, cancelled, self.generation)
                self._armed = at, cancelled

    def _wait(self, seconds: float, cancelled: threading.Event, generation: int) -> None:
        if not cancelled.wait(seconds):
            self.fire(generation)

    def cancel(self) -> None:
        self.arm(None, 0)

    def fire(self, generation: int) -> None:
        with self._lock:
            # Cancelling comes too late for a thread that has already woken.
            if generation != self.generation:
                return
            self._armed = None
        self._ring()
