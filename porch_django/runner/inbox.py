"""The pokes that a runner has heard and not yet answered with a look at the table."""

import math
import time

from porch_django.wake.throttle import FOLLOW_UP_SECONDS


class Inbox:
    """Any thread may add to it. True while a look is owed."""

    def __init__(self) -> None:
        self._poked = False
        self._tip = ""
        self._follow_up_at = self._looked_at = 0.0

    def __bool__(self) -> bool:
        return self._poked or self._looked_at < self._follow_up_at <= time.monotonic()

    def hear(self, tip: str) -> None:
        # With news of several lanes, only a look can tell which job comes first.
        self._tip = tip if not self._poked or tip == self._tip else ""
        if not tip:
            self._follow_up_at = time.monotonic() + FOLLOW_UP_SECONDS
        self._poked = True

    def ask_for_look(self) -> None:
        self._tip, self._poked = "", True

    def take_tip(self) -> str:
        tip, self._tip = self._tip, ""
        return tip

    def begin_look(self) -> None:
        self._tip, self._poked, self._looked_at = "", False, time.monotonic()

    def follow_up_at(self) -> float:
        """When a look will be owed for the pokes that a sender may have dropped."""
        return self._follow_up_at if self._follow_up_at > self._looked_at else math.inf
