"""The account of a runner's claims, from the claim until its outcome is in the database."""

import time
from collections.abc import Container

from porch_django import conf
from porch_django.db.base import Dialect
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.lifecycle import recover
from porch_django.queue.lifecycle.recover import CLEAN, Departure
from porch_django.queue.rollups import Tally
from porch_django.wake import pokes


class Ledger:
    """Only the actor's thread changes it. Its length is the claims that are still open."""

    def __init__(self, runner_id: int, tally: Tally) -> None:
        self.runner_id = runner_id
        self._tally = tally
        self._held: set[Claim] = set()
        self._doubt_until = 0.0
        self.unrecorded: list[Outcome] = []
        self.finished = 0
        self.failed = 0

    def __len__(self) -> int:
        return len(self._held) + len(self.unrecorded)

    def add(self, claims: list[Claim]) -> None:
        self._held.update(claims)

    def end(self, outcomes: list[Outcome]) -> None:
        self._held.difference_update([outcome.claim for outcome in outcomes])
        self.unrecorded += outcomes
        self._tally.add(outcomes)
        endings = [outcome.ending for outcome in outcomes]
        self.finished += len(endings) - endings.count(Ending.UNSTARTED)
        self.failed += endings.count(Ending.FAILED)

    def doubt(self) -> None:
        """After an error: a claim may have committed, or be about to, with its answer lost."""
        self._doubt_until = time.monotonic() + conf.get().lease

    def release_doubtful(self, db: Dialect) -> None:
        """Hand back any job that the table says is this runner's, and the ledger doesn't."""
        if time.monotonic() < self._doubt_until:
            self.release(db, CLEAN, keep={claim.id for claim in self._held})

    def release(self, db: Dialect, departure: Departure, keep: Container[int] = ()) -> bool:
        """End this runner's claims but for `keep`, and say whether all of them were."""
        ids = [pk for pk in recover.claimed_by(db, self.runner_id) if pk not in keep]
        if released := recover.release(db, self.runner_id, ids, departure):
            pokes.send(db.alias)
        return released == len(ids)
