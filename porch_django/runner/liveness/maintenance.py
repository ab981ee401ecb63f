"""Chores that every runner shares in: statistics, the sweep of batches, and pruning."""

import time

from porch_django import conf
from porch_django.queue import limit_repairs, pruning
from porch_django.queue.batches import counts, settling
from porch_django.queue.lifecycle import expiry
from porch_django.queue.rollups import Tally
from porch_django.queue.schedules import scheduler
from porch_django.runner.connections.control import ControlConnection

_ROLLUP_SECONDS = 5
_SWEEP_SECONDS = 1
_PRUNE_SECONDS = 300


class Maintenance:
    def __init__(self, control: ControlConnection, tally: Tally) -> None:
        self._control = control
        self._tally = tally
        self._rollup_at = time.monotonic() + _ROLLUP_SECONDS
        self._prune_at = self._sweep_at = 0.0
        self._page = settling.Page([], [], "", any_running=False)

    # These three do a bounded share of what is due, and say whether more remains.

    def sweep_batches_if_due(self) -> bool:
        """End those whose last member's runner died before it could."""
        if not (self._page.finished or self._page.cluttered):
            if time.monotonic() < self._sweep_at:
                return False
            with self._control.reading() as db:
                self._page = settling.survey(db, self._page.next)
            # With no batch to watch, it asks only as often as a dead runner would be noticed.
            pause = _SWEEP_SECONDS if self._page.any_running else conf.get().lease
            self._sweep_at = time.monotonic() + pause
        # Each leaves the page first, so that one which keeps failing holds up no other.
        finished, cluttered = self._page.finished, self._page.cluttered
        while finished:
            with self._control.writing() as db:
                settling.settle(db, finished.pop())
        if cluttered:
            with self._control.writing() as db:
                if counts.fold(db, batch_id := cluttered.pop()):
                    cluttered.append(batch_id)
        return bool(cluttered)

    def prune_if_due(self) -> bool:
        now = time.monotonic()
        if now >= self._prune_at:
            with self._control.writing() as db:
                now_ms = db.now()
                if pruning.prune(db, now_ms) or expiry.discard_old_failures(db):
                    return True
                limit_repairs.repair(db, now_ms)
                scheduler.retire_undeclared(db, now_ms)
            self._prune_at = now + min(
                _PRUNE_SECONDS,
                conf.get().result_retention,
                max(conf.get().failed_retention or _PRUNE_SECONDS, 1),
            )
        return False

    def write_rollups_if_due(self) -> bool:
        if not self._tally or time.monotonic() < self._rollup_at:
            return False
        with self._control.writing() as db:
            if self._tally.write_some(db):
                return True
        self._rollup_at = time.monotonic() + _ROLLUP_SECONDS
        return False

    def write_all_rollups(self) -> None:
        while self._tally:
            with self._control.writing() as db:
                self._tally.write_some(db)
