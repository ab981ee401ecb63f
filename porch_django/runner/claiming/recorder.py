"""Writing outcomes down, so that one which can't be written holds up no other."""

import time
from collections.abc import Iterator
from dataclasses import replace

from porch_django import conf
from porch_django.db.base import Dialect
from porch_django.db.database import chunked_by_size
from porch_django.queue import failures, masked_logs
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.lifecycle import finish
from porch_django.runner.connections.control import ControlConnection
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_TRIES_ALONE = 3


class Recorder:
    """Only the actor's thread uses it."""

    def __init__(self, control: ControlConnection) -> None:
        self._control = control
        self.pending: list[Outcome] = []
        self.parked: list[Outcome] = []  # No form of these can be written. Their claims stand.
        self._unpark_at = 0.0
        self._failing = False
        self._contended = False  # The last write met a locked row, or left one out.

    def write(self, db: Dialect) -> list[Outcome]:
        """Returns the outcomes that it has dealt with. The rest are still `pending`."""
        if self.parked and time.monotonic() >= self._unpark_at:
            self.pending, self.parked = self.pending + self.parked, []
        if not self.pending:
            return []
        outcomes, locked = self._without_locked(db)
        # The first error goes to the loop: most are mended by its new connection.
        splitting, self._failing = self._failing, True
        parts = list(chunked_by_size(outcomes, _size))[::-1]
        try:
            while parts:
                if not splitting:
                    finish.record(db, parts[-1])
                elif len(part := parts[-1]) == 1:
                    self._write_alone(db, part[0])
                elif self._try(db, part):
                    half = len(part) // 2
                    parts[-1:] = part[half:], part[:half]
                    continue
                parts.pop()
        except Exception as error:
            self._contended |= db.is_busy(error)
            raise
        finally:
            self.pending = [*locked, *(outcome for part in parts for outcome in part)]
        self._failing, self._contended = False, bool(locked)
        return outcomes

    def _without_locked(self, db: Dialect) -> tuple[list[Outcome], list[Outcome]]:
        """Those to write now, and those whose row the app holds, as `discard()` does until its
        caller commits. Waiting for that would stop the whole runner."""
        if not self._contended:
            return self.pending, []
        ids = finish.locked_elsewhere(db, [outcome.claim.id for outcome in self.pending])
        return (
            [outcome for outcome in self.pending if outcome.claim.id not in ids],
            [outcome for outcome in self.pending if outcome.claim.id in ids],
        )

    def _try(self, db: Dialect, outcomes: list[Outcome], times: int = 1) -> Exception | None:
        """The error, if these are to blame for it. An outage is raised."""
        fault = None
        for _ in range(times):
            try:
                finish.record(db, outcomes)
                return None
            except Exception as error:
                self._control.rule_out_outage(fault := error)
        return fault if outcomes else None

    def _write_alone(self, db: Dialect, outcome: Outcome) -> None:
        if not (error := self._try(db, [outcome], _TRIES_ALONE)):
            return
        failure = masked_logs.failure_of(error, outcome.claim)
        message, reason = "The outcome of %s can't be written, so %s: %r", str(failure)
        for lesser, what in _lesser_forms(outcome, failure):
            if not self._try(db, [lesser]):
                logger.error(message, outcome.claim, what, reason, extra={"mail_admins": True})
                return
        logger.error(message, outcome.claim, "it stays claimed until it can be", reason)
        self.parked.append(outcome)
        self._unpark_at = time.monotonic() + conf.get().lease


def _size(outcome: Outcome) -> int:
    """A kept result holds the job's arguments too."""
    return len(outcome.value) + len(outcome.claim.payload) if outcome.value else 0


def _lesser_forms(outcome: Outcome, why: failures.Failure) -> Iterator[tuple[Outcome, str]]:
    """What to write instead, best first. None makes a job that has succeeded run again."""
    if outcome.value is not None:
        note = f"The return value could not be stored: {why}"
        yield replace(outcome, value=None, note=note), "it has succeeded with no value kept"
    ran = "It succeeded, but that" if outcome.ending is Ending.SUCCEEDED else "Its outcome"
    failure = replace(why, message=f"{ran} could not be recorded: {why.message}")
    yield Outcome(outcome.claim, Ending.FAILED, failure=failure), "it has failed for good"
