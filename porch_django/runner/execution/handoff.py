"""Claims on their way from the actor to whatever runs them, and outcomes on their way back."""

import time
from collections import deque
from contextlib import suppress

from porch_django.queue.claims import Claim, Outcome


class Handoff:
    """The methods are the actor's. The deques need no lock, since each operation is atomic."""

    def __init__(self) -> None:
        self.ready: deque[Claim] = deque()
        self.finished: deque[Outcome] = deque()
        self.in_hand = 0  # Put in, and not yet collected.

    @property
    def unfinished(self) -> int:
        return self.in_hand - len(self.finished)

    def put(self, claims: list[Claim], start_by: float) -> None:
        """A job that has not started by then, or when its rate's reservation expires, goes back."""
        self.in_hand += len(claims)
        for claim in claims:
            if start_by < claim.start_by:
                claim.start_by = start_by
            if claim.reservation:
                claim.start_by = min(claim.start_by, claim.reservation.expires)
            if claim.definition.limited:
                self.ready.insert(self._place_of(claim), claim)
            else:
                self.ready.append(claim)

    def _place_of(self, limited: Claim) -> int:
        """Other jobs wait for a limited one to end, so it yields only to higher priority."""
        ahead = (
            place
            for place, other in enumerate(self.ready.copy(), 1)
            if other.definition.limited
            or (other.queue == limited.queue and other.priority > limited.priority)
        )
        return max(ahead, default=0)

    def collect(self, *, closing: bool) -> list[Outcome]:
        """Outcomes, including those of jobs that should go back unstarted."""
        outcomes = [self.finished.popleft() for _ in range(len(self.finished))]
        now = time.monotonic()
        for claim in self.ready.copy():
            if closing or claim.start_by < now:
                with suppress(ValueError):  # It has just been taken.
                    self.ready.remove(claim)
                    outcomes.append(Outcome.unstarted(claim))
        self.in_hand -= len(outcomes)
        return outcomes
