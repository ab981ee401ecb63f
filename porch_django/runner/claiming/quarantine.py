"""Running suspects alone, so that a crash can be pinned on the job that causes it.

A suspect is a job that was running in two crashes. Most such jobs are only bystanders, and one
run that they survive alone clears them.
"""

import time
from collections import deque
from typing import NamedTuple

from porch_django.db.base import Dialect
from porch_django.queue import limits
from porch_django.queue.claims import Claim, Outcome
from porch_django.queue.lifecycle.claim import mark_alone
from porch_django.runner.execution.pool import Pool

_PATIENCE_SECONDS = 10
_RESPITE = 4  # How many times longer the runner then works than it waited.
_START_SECONDS = 1


class _Window(NamedTuple):
    """When a suspect may start. What a rate reserved for it has expired while it waited."""

    claim: Claim
    opens: float
    closes: float


class Quarantine:
    """True while a suspect waits or runs. The runner then claims nothing."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: deque[Claim] = deque()
        self._running = False
        self._window: _Window | None = None
        self._since = self._hand_back_at = 0.0
        self._patience: float = _PATIENCE_SECONDS

    def __bool__(self) -> bool:
        return self._running or bool(self._waiting)

    def sift(self, claims: list[Claim], start_by: float) -> list[Claim]:
        """Keep the suspects and return the rest. All but the first go back after `start_by`."""
        self._since, self._hand_back_at = time.monotonic(), start_by
        self._waiting += [claim for claim in claims if claim.is_suspect]
        if not self._waiting:
            return claims
        return [claim for claim in claims if not claim.is_suspect]

    def advance(self, db: Dialect) -> None:
        """Start the next suspect once nothing else runs. All outcomes must have been recorded."""
        if self._pool.in_hand:
            return
        self._running = False
        if not self._waiting:
            return
        claim = self._waiting[0]
        if self._window is None or self._window.claim is not claim:
            asked = time.monotonic()
            wait = limits.reserve_again(db, claim, _START_SECONDS)
            self._since = time.monotonic() + wait
            self._window = _Window(claim, self._since, asked + wait + _START_SECONDS)
        if time.monotonic() >= self._window.opens:
            self._running, closes = mark_alone(db, claim), self._window.closes
            claim.reservation = claim.reservation and claim.reservation._replace(expires=closes)
            # One whose claim was lost goes through as overdue, and never starts.
            self._pool.submit([self._waiting.popleft()], closes if self._running else 0)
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
        elif now < self._hand_back_at and not self._pool.closed:
            return []
        count = len(self._waiting) - keep
        return [Outcome.unstarted(self._waiting.pop(), delay) for _ in range(count)]
