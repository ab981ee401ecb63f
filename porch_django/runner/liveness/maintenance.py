"""Chores that every runner shares in: statistics, and pruning old records."""

import time

from porch_django import conf
from porch_django.queue import limits, pruning
from porch_django.queue.rollups import Tally
from porch_django.queue.schedules import scheduler
from porch_django.runner.connections.control import ControlConnection

_ROLLUP_SECONDS = 5
_PRUNE_SECONDS = 300


class Maintenance:
    def __init__(self, control: ControlConnection, tally: Tally) -> None:
        self._control = control
        self._tally = tally
        self._rollup_at = time.monotonic() + _ROLLUP_SECONDS
        self._prune_at = 0.0

    def run_due(self) -> bool:
        """Do a bounded share of what is due, and say whether more remains."""
        now = time.monotonic()
        if now >= self._rollup_at:
            self.write_rollups()
        if now >= self._prune_at:
            with self._control.writing() as db:
                if pruning.prune(db):
                    return True
                now_ms = db.now()
                limits.follow_raised_rates(db, now_ms)
                scheduler.retire_undeclared(db, now_ms)
            self._prune_at = now + min(_PRUNE_SECONDS, conf.get().result_retention)
        return False

    def write_rollups(self) -> None:
        if self._tally:
            with self._control.writing() as db:
                self._tally.write(db)
            self._rollup_at = time.monotonic() + _ROLLUP_SECONDS
