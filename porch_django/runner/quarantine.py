"""Running suspects alone, so that a crash can be pinned on the job that causes it."""

import time
from collections import deque
from typing import NamedTuple

from porch_django.queue import limits
from porch_django.queue.claims import SUSPECT_AFTER_CRASHES, Claim, Ending, Outcome
from porch_django.queue.dialects.base import Dialect
from porch_django.queue.transitions import start
from porch_django.runner.pool import Pool

_PATIENCE_SECONDS = 10
_RESPITE = 4  # How many times longer the runner then works than it waited.
_START_SECONDS = 1


class _Turn(NamedTuple):
    """When a suspect may start. Any turn that a rate gave it has passed while it waited."""

    claim: Claim
    opens: float
    closes: float


class Quarantine:
    """True while a suspect waits or runs. The runner then claims nothing."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: deque[Claim] = deque()
        self._running = False
        self._turn: _Turn | None = None
        self._since = 0.0
        self._patience: float = _PATIENCE_SECONDS

    def __bool__(self) -> bool:
        return self._running or bool(self._waiting)

    def sift(self, claims: list[Claim]) -> list[Claim]:
        """Keep the suspects and return the rest."""
        self._since = time.monotonic()
        self._waiting += [claim for claim in claims if claim.crashes >= SUSPECT_AFTER_CRASHES]
        if not self._waiting:
            return claims
        return [claim for claim in claims if claim.crashes < SUSPECT_AFTER_CRASHES]

    def advance(self, db: Dialect) -> None:
        """Start the next suspect once nothing else runs. All outcomes must have been recorded."""
        if self._pool.in_hand:
            return
        self._running = False
        if self._waiting:
            claim = self._waiting[0]
            if self._turn is None or self._turn.claim is not claim:
                asked = time.monotonic()
                wait = limits.new_turn(db, claim, _START_SECONDS)
                self._since = time.monotonic() + wait
                self._turn = _Turn(claim, self._since, asked + wait + _START_SECONDS)
            if time.monotonic() < self._turn.opens:
                return
            self._running = start.mark_alone(db, claim)
            # One whose claim was lost goes through as overdue, and never starts.
            claim.start_by = self._turn.closes if self._running else 0
            self._pool.submit([self._waiting.popleft()])
            self._since, self._patience = time.monotonic(), _PATIENCE_SECONDS

    def collect(self) -> list[Outcome]:
        """The suspects to hand back."""
        if not self._waiting:
            return []
        now, delay = time.monotonic(), None
        keep = 0 if self._running or self._pool.closed else 1
        if keep and now > self._since + self._patience:
            # A long job is in the way. Let the other jobs by, and wait longer next time.
            keep, delay = 0, self._patience * _RESPITE
            self._patience *= 2
        elif now < self._waiting[-1].start_by and not self._pool.closed:
            return []
        count = len(self._waiting) - keep
        return [Outcome(self._waiting.pop(), Ending.UNSTARTED, delay=delay) for _ in range(count)]
