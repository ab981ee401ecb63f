"""Chores that every runner shares in: statistics, and pruning old records."""

import time

from porch_django import conf
from porch_django.queue import limit_repairs, pruning
from porch_django.queue.lifecycle import expiry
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

    # These two do a bounded share of what is due, and say whether more remains.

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
