"""Thins out a stream of pokes, which would cost a producer more than its inserts.

A poke is dropped only within `QUIET_SECONDS` of one that went out with no hint, and a runner looks
once more `FOLLOW_UP_SECONDS` after each of those. So that look finds a dropped poke's job.
"""

QUIET_SECONDS = 0.02
# Longer than the quiet, so that in a stream the next poke comes first and stands for the look.
FOLLOW_UP_SECONDS = QUIET_SECONDS * 1.5
BURST = 10


class Throttle:
    """Lets `BURST` pokes through at once, and then one each `QUIET_SECONDS`.

    It needs no lock: a race between threads can only let one more through.
    """

    def __init__(self) -> None:
        self._paid_until = 0.0

    def admit(self, now: float, hint: str) -> str | None:
        """The hint to send, or None to send nothing."""
        paid_until = max(self._paid_until, now)
        used = (paid_until - now) / QUIET_SECONDS
        if used > BURST - 1:
            return None
        self._paid_until = paid_until + QUIET_SECONDS
        # Well before the first drop, in case a full socket loses some of these.
        return hint if used < BURST / 2 else ""
