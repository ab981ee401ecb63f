"""The account of a runner's claims, from the claim until its outcome is in the database."""

import time
from collections import Counter
from collections.abc import Container

from porch_django import conf
from porch_django.db.base import Dialect
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.lifecycle import recover
from porch_django.queue.lifecycle.recover import CLEAN, Departure
from porch_django.queue.rollups import Tally
from porch_django.runner.claiming.recorder import Recorder
from porch_django.wake import pokes

_STILL_RUNNING_SECONDS = 1


class Ledger:
    """Only the actor's thread changes it. Its length is the claims that are still open."""

    def __init__(self, runner_id: int, tally: Tally, recorder: Recorder) -> None:
        self.runner_id = runner_id
        self._tally = tally
        self._recorder = recorder
        self._held: dict[int, Claim] = {}
        self._held_bytes = 0
        self._doubt_until = 0.0
        self.finished = 0
        self.failed = 0

    def __len__(self) -> int:
        return len(self._held) + len(self._recorder.pending)

    @property
    def parked(self) -> int:
        """Jobs that have ended, and whose outcome can't be written. Nothing waits for them."""
        return len(self._recorder.parked)

    @property
    def payload_bytes(self) -> int:
        unwritten = (*self._recorder.pending, *self._recorder.parked)
        return self._held_bytes + _bytes_of([outcome.claim for outcome in unwritten])

    def by_queue(self) -> Counter[str]:
        """The jobs that run or are about to, by their queue in lower case."""
        return Counter(claim.queue.lower() for claim in self._held.values())

    def add(self, claims: list[Claim]) -> list[Claim]:
        """Returns those to run. A job that was taken over may come back while it runs here."""
        if again := [claim for claim in claims if claim.id in self._held]:
            self._recorder.pending += [Outcome.unstarted(c, _STILL_RUNNING_SECONDS) for c in again]
            claims = [claim for claim in claims if claim.id not in self._held]
        self._held.update({claim.id: claim for claim in claims})
        self._held_bytes += _bytes_of(claims)
        return claims

    def end(self, outcomes: list[Outcome]) -> None:
        ended = [self._held.pop(outcome.claim.id, None) for outcome in outcomes]
        self._held_bytes -= _bytes_of([claim for claim in ended if claim])
        self._recorder.pending += outcomes
        self._tally.add(outcomes)
        endings = [outcome.ending for outcome in outcomes]
        self.finished += len(endings) - endings.count(Ending.UNSTARTED)
        self.failed += endings.count(Ending.FAILED)

    def record(self, db: Dialect) -> list[Outcome]:
        return self._recorder.write(db)

    def doubt(self) -> None:
        """After an error: a claim may have committed, or be about to, with its answer lost."""
        self._doubt_until = time.monotonic() + conf.get().lease

    def release_doubtful(self, db: Dialect) -> None:
        """Hand back any job that the table says is this runner's, and the ledger doesn't."""
        if time.monotonic() < self._doubt_until:
            unwritten = [*self._recorder.pending, *self._recorder.parked]
            self.release(db, CLEAN, keep={*self._held, *(one.claim.id for one in unwritten)})

    def release(self, db: Dialect, departure: Departure, keep: Container[int] = ()) -> bool:
        """End this runner's claims but for `keep`, and say whether all of them were."""
        ids = [pk for pk in recover.claimed_by(db, self.runner_id) if pk not in keep]
        if released := recover.release(db, self.runner_id, ids, departure):
            pokes.send(db.alias)
        return released == len(ids)


def _bytes_of(claims: list[Claim]) -> int:
    return sum([len(claim.payload) for claim in claims])
