"""When the actor next polls the table: for a poke, for its timer, or as a routine sweep."""

import threading
import time

from porch_django.runner.claiming.timer import Timer
from porch_django.wake.throttle import FOLLOW_UP_SECONDS

_FIRST_BACKOFF_SECONDS = 0.005
_LONGEST_BACKOFF_SECONDS = 1
_SLOW_POLL_SECONDS = 0.02
_REST = 5  # From the start of a slow poll to that of the next, in times its length.
_LONGEST_REST_SECONDS = 0.5


class Wakeups:
    """Times are on the monotonic clock. A poke waits for a free thread. The timer doesn't."""

    def __init__(self) -> None:
        self._woken = threading.Event()
        self._timer = Timer(self._ring)
        self._poll_at = 0.0  # So the first step polls: the poke at boot.
        self._polled_at = 0.0
        self._poked = False
        self._owed = False  # A poll for the runner's own reasons, once a thread is free.
        self._poll_seconds = (0.0, 0.0)  # What the last two took.
        self._follow_up_at = 0.0  # For the pokes that a sender's throttle may have dropped.
        self._backoff = 0.0

    # From any thread

    def wake(self) -> None:
        self._woken.set()

    def note_poke(self) -> None:
        self._follow_up_at = time.monotonic() + FOLLOW_UP_SECONDS
        self._poked = True

    def _ring(self) -> None:
        self._poll_at = 0
        self.wake()

    # From the actor's thread

    def clear(self) -> None:
        self._woken.clear()

    def wait(self, seconds: float) -> None:
        self._woken.wait(seconds)

    def close(self) -> None:
        self._timer.cancel()

    def seconds_until_poll(self, can_claim: bool) -> float:
        poll_at = self._poll_at
        if can_claim and self._owed:
            return 0
        if can_claim and (self._poked or self._follow_up_at > self._polled_at):
            poll_at = min(poll_at, max(0 if self._poked else self._follow_up_at, self._rested_at()))
        return max(poll_at - time.monotonic(), 0)

    def _rested_at(self) -> float:
        """Where polls are slow, as with thousands of lanes, pokes may not keep the runner at it."""
        if (seconds := min(self._poll_seconds)) < _SLOW_POLL_SECONDS:  # One may be chance.
            return 0
        return self._polled_at + min(seconds * _REST, _LONGEST_REST_SECONDS)

    def is_quiet(self) -> bool:
        """Whether nothing suggests that a job is due."""
        return bool(self.seconds_until_poll(can_claim=True)) and not (self._backoff or self._poked)

    def poll_within(self, seconds: float) -> None:
        if (poll_at := time.monotonic() + seconds) < self._poll_at:
            self._poll_at = poll_at

    def poll_when_free(self) -> None:
        self._owed = True

    def begin_poll(self, sweep_seconds: float) -> None:
        self._owed, self._poked, self._polled_at = False, False, time.monotonic()
        self._poll_at = self._polled_at + sweep_seconds

    def end_poll(self, next_at: int | None, now: int, *, found_work: bool) -> None:
        """`next_at` and `now` are on the database's clock."""
        self._poll_seconds = self._poll_seconds[1], time.monotonic() - self._polled_at
        self._timer.arm(next_at, now)
        if not found_work:
            self._backoff = 0

    def ran_dry(self, wait: float, *, contended: bool) -> None:
        """Poll once more, to be sure. While others have every due job locked, ever less often."""
        doubled = min(self._backoff * 2 or _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
        self._backoff = doubled if contended else 0
        self.poll_within(self._backoff or wait)
