"""Thins out a stream of pokes, which would cost a producer more than its inserts.

A poke is dropped only within `QUIET_SECONDS` of one that was sent, and a runner looks once more
`FOLLOW_UP_SECONDS` after each that it hears. So a dropped poke's job is found by that look.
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

    def allows(self, now: float) -> bool:
        paid_until = self._paid_until
        if paid_until - now > (BURST - 1) * QUIET_SECONDS:
            return False
        self._paid_until = max(paid_until, now) + QUIET_SECONDS
        return True
