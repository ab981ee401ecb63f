"""Cron ticks. Whichever runner first locks a due schedule's row enqueues its tick."""

from django.db.models import Min

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.models import Job, Schedule, State
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lifecycle import enqueue
from porch_django.queue.lifecycle.enqueue import JobRef
from porch_django.queue.schedules.cron import Cron
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_CONTENDED_MS = 100


def declared() -> dict[str, Cron]:
    return {d.kind: d.cron for d in registry.known().values() if d.cron}


def _publish(db: Dialect) -> None:
    """Store this code's schedules. A new or changed one starts from now, with no catching up."""
    for kind, cron in declared().items():
        stated = {"cron": cron.expression, "tz": cron.tz}
        schedules = Schedule.objects.using(db.alias)
        if not schedules.filter(kind=kind, **stated).exists():
            stored = {**stated, "next_at": cron.tick_after(db.now())}
            schedules.bulk_create([Schedule(kind=kind, **stored)], ignore_conflicts=True)
            schedules.filter(kind=kind).exclude(**stated).update(**stored)


class Scheduler:
    """One runner's part in the schedules. It asks the database only when a tick is due."""

    def __init__(self) -> None:
        self._next_at: int | None = None

    def fire(self, db: Dialect, now: int) -> int | None:
        """Enqueue the ticks that are due, and return when to call again."""
        if self._next_at is None:
            if not declared():
                return None
            _publish(db)
        elif now < self._next_at:
            return self._next_at
        next_at = _fire(db, now)
        # Still due means that another runner has the row locked.
        self._next_at = next_at and (next_at if next_at > now else now + _CONTENDED_MS)
        return self._next_at


def _fire(db: Dialect, now: int) -> int | None:
    schedules = Schedule.objects.using(db.alias).filter(kind__in=declared())
    for pk in schedules.filter(next_at__lte=now).values_list("pk", flat=True):
        with db.writing(impatient=True):
            unfired = schedules.filter(pk=pk, next_at__lte=now)
            for schedule in unfired.select_for_update(skip_locked=True):
                _tick(db, schedule, now)
    next_at: int | None = schedules.aggregate(first=Min("next_at"))["first"]
    return next_at


def _tick(db: Dialect, schedule: Schedule, now: int) -> None:
    schedule.next_at = _cron_of(schedule).tick_after(now)
    last = Job.objects.using(db.alias).filter(pk=schedule.last_job_id or 0, kind=schedule.kind)
    if last.exclude(state=State.FAILED).exists():
        logger.info("Skipped a tick of %s: its last job has not finished.", schedule.kind)
    else:
        schedule.last_job_id = _enqueue(registry.known()[schedule.kind]).id
        schedule.last_at = now
    schedule.save(using=db.alias)


def _cron_of(schedule: Schedule) -> Cron:
    """The row's expression, not this code's: during a deploy, the newest to start has the say."""
    try:
        return Cron.parse(schedule.cron, schedule.tz)
    except ValueError as error:  # Such as a zone that this host lacks. It must not stop all jobs.
        logger.warning("Using this code's schedule for %s: the stored %s", schedule.kind, error)
        return declared()[schedule.kind]


def _enqueue(definition: Definition) -> JobRef:
    template = enqueue.template(definition.kind, definition)
    return enqueue.insert(enqueue.fill(template, definition, {}))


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
