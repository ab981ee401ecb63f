"""Ticks. Whichever runner first locks a due schedule's row enqueues its tick."""

from django.db.models import Case, Q, QuerySet, When

from porch_django.db.base import Dialect
from porch_django.models import Schedule
from porch_django.queue import failures
from porch_django.queue.lifecycle import enqueue
from porch_django.queue.schedules import rows
from porch_django.queue.schedules.declarations import Declaration, declared
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_CONTENDED_MS = 100
_RETRY_MS = 60_000
# A clock that steps back by less than this is only waited for.
_CLOCK_SLACK_MS = 60_000
_RETIRE_AFTER_MS = 24 * 3600 * 1000
_TICKS_PER_POLL = 100  # The runner claims and records jobs in between.
_NEVER = 2**63


class Scheduler:
    """One runner's part in the schedules. It asks the database only when a tick may be due."""

    def __init__(self) -> None:
        self._declared: dict[str, int] = {}  # The next tick of each, as last read.
        self._next_at = 0
        self._clock = _NEVER

    def fire(self, db: Dialect, now: int, first_tick: int | None = None) -> int | None:
        """Enqueue the ticks that are due, and return when to call again.

        `first_tick` is the earliest in the table, which a poll reads anyway. A change that
        brings a tick forward shows there.
        """
        declarations = declared()
        if now < self._clock:  # At the start, and when the clock has gone back.
            _replan_early(db, now)
            self._next_at = 0
        self._clock = now
        sooner = first_tick is not None and first_tick < self._next_at
        if sooner or self._next_at <= now or declarations.keys() != self._declared.keys():
            self._next_at = 0  # So that after an error the next poll tries again.
            self._store(db, declarations, now)
            next_at = _fire_due(db, now)
            if self._soonest_declared() <= now:
                self._store(db, declarations, now)
            # Not by the table alone, which a `flush` may have emptied since any of these reads.
            self._next_at = min(next_at, max(self._soonest_declared(), now + _CONTENDED_MS))
        return None if self._next_at == _NEVER else self._next_at

    def _soonest_declared(self) -> int:
        return min(self._declared.values(), default=_NEVER)

    def _store(self, db: Dialect, declarations: dict[str, Declaration], now: int) -> None:
        ticks = _read_ticks(db, declarations, now)
        if unstored := declarations.keys() - (self._declared.keys() & ticks.keys()):
            for name in sorted(unstored):
                # A known one whose row is gone, as after a `flush`, keeps the tick that it had.
                ticks[name] = self._declared.get(name) or declarations[name].timing.tick_after(now)
                rows.write_declared(db, name, declarations[name], now, ticks[name])
            ticks |= _read_ticks(db, declarations, now)
        self._declared = ticks


def _read_ticks(db: Dialect, declarations: dict[str, Declaration], now: int) -> dict[str, int]:
    """A paused one gets the tick that it would have, since a `flush` ends its pause."""
    named = rows.stored(db).filter(rows.HAS_TIME, scope="", name__in=declarations)
    found = named.values_list("name", Case(When(rows.UNPAUSED, then="next_at")))
    return {
        name: declarations[name].timing.tick_after(now) if next_at is None else next_at
        for name, next_at in found
    }


def _fire_due(db: Dialect, now: int) -> int:
    """Returns when the next is due."""
    ticking = rows.current(db).filter(rows.UNPAUSED, rows.HAS_TIME).order_by("next_at")
    earliest = ticking.values_list("next_at", flat=True).first
    next_at, moved = earliest(), False
    if next_at is not None and next_at <= now:
        moved = _advance_despite_faults(db, ticking.filter(next_at__lte=now), now)
        next_at = earliest()
    if next_at is None:
        return _NEVER
    if next_at > now:
        return int(next_at)
    return now + (1 if moved else _CONTENDED_MS)  # Others may have the rows locked.


def _advance_despite_faults(db: Dialect, due: QuerySet[Schedule], now: int) -> bool:
    """Together if they can be, and otherwise one by one: a bad schedule must stop no other."""
    try:
        return _advance(db, due, now)
    except Exception as error:
        if db.is_busy(error):
            raise
    suspects = list(due.values_list("pk", "name")[:_TICKS_PER_POLL])
    moves = [_advance_alone(db, due.filter(pk=pk), name, now) for pk, name in suspects]
    return any(moves)


def _advance(db: Dialect, due: QuerySet[Schedule], now: int) -> bool:
    """Take, in one transaction, the first ticks that no other runner has or had."""
    with db.writing(impatient=True):
        schedules = list(due.select_for_update(skip_locked=True)[:_TICKS_PER_POLL])
        unfinished = rows.with_unfinished_run(db, schedules)
        for schedule in schedules:
            next_at = rows.timing_of(schedule).tick_following(schedule.next_at, now)
            last = _tick(schedule, now, is_unfinished=schedule in unfinished)
            rows.stored(db).filter(pk=schedule.pk).update(
                **last, next_at=next_at, planned_at=now, fault=None, retired_at=None
            )
    return bool(schedules)


def _advance_alone(db: Dialect, due: QuerySet[Schedule], name: str, now: int) -> bool:
    """Take one schedule's tick, or record why it can't be taken."""
    try:
        return _advance(db, due, now)
    except Exception as error:
        if db.is_busy(error):
            raise
        # In an outage these writes fail too, and the tick stays due.
        fault = str(failures.Failure.of(error))
        with db.writing(impatient=True):
            is_news = due.exclude(fault=fault).exists()
            due.update(fault=fault, next_at=now + _RETRY_MS, planned_at=now)
        if is_news:
            message = "The schedule of %s can't tick, and is tried again each minute: %r"
            logger.exception(message, name, fault, extra={"mail_admins": True})
        return True


def _tick(schedule: Schedule, now: int, *, is_unfinished: bool) -> dict[str, object]:
    """Enqueue its job unless this tick is to be skipped, and return the columns that record it."""
    if is_unfinished:
        logger.info("Skipped a tick of %s: its last job has not finished.", schedule.name)
    # A clock that ran slow for a moment brings a tick round again.
    elif schedule.next_at <= (schedule.last_at or -1) <= now + _CLOCK_SLACK_MS:
        logger.info("Skipped a tick of %s: it has run since that time.", schedule.name)
    else:
        return rows.last_run(enqueue.store(rows.new_job(schedule)), now)
    return {}


def _replan_early(db: Dialect, now: int) -> None:
    """A tick that was planned while the clock ran fast may be much too far off."""
    early = rows.current(db).filter(planned_at__range=(now + _CLOCK_SLACK_MS, _NEVER - 2))
    for schedule in early.only("name", "cron", "tz", "every_ms"):
        try:
            next_at = rows.timing_of(schedule).tick_after(now)
        except ValueError:
            continue  # Its tick will record that.
        with db.writing(impatient=True):
            early.filter(pk=schedule.pk).update(next_at=next_at, planned_at=now)


def retire_undeclared(db: Dialect, now: int) -> None:
    """Mark the schedules that have left the code: no runner has taken their tick for a day."""
    missed = rows.stored(db).filter(
        rows.UNPAUSED, next_at__lt=now - _RETIRE_AFTER_MS, retired_at=None, payload=None
    )
    if ids := list(missed.filter(~Q(name__in=declared())).values_list("pk", flat=True)):
        with db.writing(impatient=True):
            missed.filter(pk__in=ids).update(retired_at=now)
