"""Cron ticks. Whichever runner first locks a due schedule's row enqueues its tick."""

from django.db.models import Q, QuerySet

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.models import Job, Schedule, State
from porch_django.queue import failures
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lifecycle import enqueue
from porch_django.queue.lifecycle.enqueue import JobRef
from porch_django.queue.schedules.cron import Cron
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_CONTENDED_MS = 100
_RETRY_MS = 60_000
# A clock that steps back by less than this is only waited for.
_CLOCK_SLACK_MS = 60_000
_RETIRE_AFTER_MS = 24 * 3600 * 1000
# SQLite lets a plain UPDATE put text in any column.
_HAS_TIME = Q(next_at__range=(0, 2**63 - 2))


def declared() -> dict[str, Cron]:
    return {d.kind: d.cron for d in registry.known().values() if d.cron}


def _stored(db: Dialect) -> QuerySet[Schedule]:
    return Schedule.objects.using(db.alias).all()


class Scheduler:
    """One runner's part in the schedules. It asks the database only when a tick is due."""

    def __init__(self) -> None:
        self._ticks: dict[str, int] = {}  # Each schedule's next tick, as last read.
        self._retry_at: dict[str, int] = {}  # For those whose tick has failed.
        self._read_at = self._next_at = 0

    def fire(self, db: Dialect, now: int) -> int | None:
        """Enqueue the ticks that are due, and return when to call again."""
        if self._read_at <= now < self._next_at:  # Earlier, the clock has gone back.
            return self._next_at
        if not (crons := declared()):
            return None
        self._read(db, crons, now)
        for kind, next_at in self._ticks.items():
            ahead = next_at > crons[kind].tick_after(now + _CLOCK_SLACK_MS)
            if (next_at <= now or ahead) and not now < self._retry_at[kind] <= now + _RETRY_MS:
                self._advance(db, kind, now)
        first = min(max(at, self._retry_at[kind]) for kind, at in self._ticks.items())
        # Still due means that another runner has the row locked.
        self._read_at, self._next_at = now, first if first > now else now + _CONTENDED_MS
        return self._next_at

    def _read(self, db: Dialect, crons: dict[str, Cron], now: int) -> None:
        for kind in crons.keys() - self._ticks.keys():
            _publish(db, kind, crons[kind], crons[kind].tick_after(now))
        rows = _stored(db).filter(_HAS_TIME, kind__in=crons)
        ticks = dict(rows.values_list("kind", "next_at"))
        for kind in crons.keys() - ticks.keys():  # Its row is gone, as after a `flush`.
            ticks[kind] = self._ticks.get(kind) or crons[kind].tick_after(now)
            _publish(db, kind, crons[kind], ticks[kind])
        self._ticks = ticks
        self._retry_at = {kind: self._retry_at.get(kind, 0) for kind in ticks}

    def _advance(self, db: Dialect, kind: str, now: int) -> None:
        row = _stored(db).filter(kind=kind)
        self._retry_at[kind] = 0
        try:
            with db.writing(impatient=True):
                schedule = row.select_for_update(skip_locked=True).first()
                if schedule and _move_on(db, schedule, now):
                    schedule.fault = schedule.retired_at = None
                    schedule.save(using=db.alias)
        except Exception as error:
            if db.is_busy(error):
                raise
            # In an outage this write fails too. The tick stays due either way.
            fault = str(failures.Failure.of(error))
            if row.filter(~Q(fault=fault)).update(fault=fault):
                message = "The schedule of %s can't tick, and is tried again each minute: %r"
                logger.exception(message, kind, fault, extra={"mail_admins": True})
            self._retry_at[kind] = now + _RETRY_MS
        else:
            if schedule:
                self._ticks[kind] = schedule.next_at


def _publish(db: Dialect, kind: str, cron: Cron, next_at: int) -> None:
    """Store a schedule. One that is new, changed or back in the code has nothing to catch up."""
    stated = {"cron": cron.expression, "tz": cron.tz, "retired_at": None}
    row, current = _stored(db).filter(kind=kind), Q(_HAS_TIME, **stated)
    if not row.filter(current).exists():
        stored = {**stated, "next_at": next_at, "fault": None}
        row.bulk_create([Schedule(kind=kind, **stored)], ignore_conflicts=True)
        row.exclude(current).update(**stored)


def retire_undeclared(db: Dialect, now: int) -> None:
    """Mark the schedules that have left the code: no runner has taken their tick for a day."""
    missed = _stored(db).filter(next_at__lt=now - _RETIRE_AFTER_MS, retired_at=None, fault=None)
    if ids := list(missed.exclude(kind__in=declared()).values_list("pk", flat=True)):
        with db.writing(impatient=True):
            missed.filter(pk__in=ids).update(retired_at=now)


def _move_on(db: Dialect, schedule: Schedule, now: int) -> bool:
    """Bring a locked schedule to its true next tick, and say whether it was elsewhere."""
    cron = _cron_of(schedule)
    if schedule.next_at <= now:
        _tick(db, schedule, now)
    elif schedule.next_at <= cron.tick_after(now + _CLOCK_SLACK_MS):
        return False  # Any later, and it was set while the clock ran fast.
    schedule.next_at = cron.tick_after(now)
    return True


def _tick(db: Dialect, schedule: Schedule, now: int) -> None:
    last = Job.objects.using(db.alias).filter(pk=schedule.last_job_id or 0, kind=schedule.kind)
    if last.exclude(state=State.FAILED).exists():
        logger.info("Skipped a tick of %s: its last job has not finished.", schedule.kind)
    # A clock that ran slow for a moment brings a tick round again.
    elif schedule.next_at <= (schedule.last_at or -1) <= now + _CLOCK_SLACK_MS:
        logger.info("Skipped a tick of %s: it has run since that time.", schedule.kind)
    else:
        schedule.last_job_id = _enqueue(registry.known()[schedule.kind]).id
        schedule.last_at = now


def _cron_of(schedule: Schedule) -> Cron:
    """The row's expression, not this code's: during a deploy, the newest to start has the say."""
    try:
        return Cron.parse(schedule.cron, schedule.tz)
    except ValueError as error:  # Such as a zone that this host lacks. It must not stop all jobs.
        logger.warning("Using this code's schedule for %s: the stored %s", schedule.kind, error)
        return declared()[schedule.kind]


def _enqueue(definition: Definition) -> JobRef:
    template = enqueue.template(definition.kind, definition)
    return enqueue.store(enqueue.fill(template, definition, {}))


def run_now(kind: str) -> JobRef:
    """Enqueue a run outside the schedule. It counts as the last run, and the next stays put."""
    if kind not in declared():
        raise LookupError(f"No handler in this code has the schedule {kind!r}.")
    db = dialects.current()
    with db.writing():
        ref = _enqueue(registry.known()[kind])
        schedule = Schedule.objects.using(db.alias).filter(kind=kind)
        schedule.update(last_job_id=ref.id, last_at=db.now())
    return ref
