"""A schedule as a row of `wf_schedules`: writing one, and reading its timing and its job back."""

import json
from typing import Any

from django.db.models import Q, QuerySet

from porch_django.db.base import Dialect
from porch_django.db.rows import NewJob
from porch_django.models import Job, Schedule, State
from porch_django.queue import middleware
from porch_django.queue.definitions.definition import digest
from porch_django.queue.lifecycle import enqueue
from porch_django.queue.lifecycle.enqueue import JobRef, PreparedJob
from porch_django.queue.schedules.cron import Cron
from porch_django.queue.schedules.declarations import Declaration, declared
from porch_django.queue.schedules.timing import Every, Timing
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

# SQLite lets a plain UPDATE put text in any column.
HAS_TIME = Q(next_at__range=(0, 2**63 - 2))
SET_AT_RUN_TIME = Q(payload__isnull=False)
# `paused=False` would become `NOT paused`, for which SQLite uses no index.
UNPAUSED = Q(paused__in=[False])

_OPTIONS = ("queue", "priority", "unique_key", "timeout_ms", "expires_ms")


def stored(db: Dialect) -> QuerySet[Schedule]:
    return Schedule.objects.using(db.alias).all()


def current(db: Dialect) -> QuerySet[Schedule]:
    """Those that this code can tick: all but the ones that only other code declares."""
    return stored(db).filter(SET_AT_RUN_TIME | Q(scope="", name__in=declared()))


def scope_key(meta: str | None) -> str:
    return key_of_scope(middleware.scope_of(meta))


def key_of_scope(scope: str) -> str:
    """A scope is any text. Its digest fits an index, and compares alike on every database."""
    return scope and digest(scope)[:16].hex()


def write_job(db: Dialect, name: str, job: PreparedJob, meta: str | None, timing: Timing) -> None:
    options = {name: getattr(job.row, name) for name in _OPTIONS}
    row = Schedule(
        name=name,
        scope=scope_key(meta),
        kind=job.kind,
        payload=job.row.payload,
        meta=meta,
        options=json.dumps({**options, "keep": bool(job.row.result_id)}),
    )
    _write(db, row, timing, db.now())


def write_declared(
    db: Dialect, name: str, declaration: Declaration, now: int, next_at: int | None = None
) -> None:
    kind, timing = declaration.find_kind(), declaration.timing
    same = stored(db).filter(_ticking_by(timing), scope="", name=name, kind=kind, payload=None)
    if not same.exists():
        row = Schedule(name=name, kind=kind, next_at=next_at or 0)
        _write(db, row, timing, now, impatient=True)


def _write(
    db: Dialect, row: Schedule, timing: Timing, now: int, *, impatient: bool = False
) -> None:
    """A schedule that is new, timed anew or back in the code has nothing to catch up."""
    plan = {
        **_columns(timing),
        "next_at": row.next_at or timing.tick_after(now),
        "planned_at": now,
        "retired_at": None,
    }
    vars(row).update(plan)
    with db.writing(impatient=impatient):
        db.upsert(
            Schedule, [row], ["scope", "name"], ["kind", "payload", "meta", "options", "fault"]
        )
        stored(db).filter(scope=row.scope, name=row.name).exclude(_ticking_by(timing)).update(
            **plan
        )


def _columns(timing: Timing) -> dict[str, Any]:
    if isinstance(timing, Every):
        return {"cron": "", "tz": "", "every_ms": timing.ms}
    return {"cron": timing.expression, "tz": timing.tz, "every_ms": None}


def _ticking_by(timing: Timing) -> Q:
    return Q(HAS_TIME, retired_at=None, **_columns(timing))


def timing_of(schedule: Schedule) -> Timing:
    """The row's timing, not this code's: during a deploy, the newest to start has the say."""
    if schedule.every_ms:
        return Every(schedule.every_ms)
    try:
        return Cron.read(schedule.cron, schedule.tz)
    except ValueError as error:  # Such as a zone that this host lacks.
        if schedule.payload is not None or schedule.name not in declared():
            raise
        logger.warning("Using this code's schedule for %s: the stored %s", schedule.name, error)
        return declared()[schedule.name].timing


def new_job(schedule: Schedule) -> NewJob:
    """The job for one tick."""
    if schedule.payload is None:
        return declared()[schedule.name].prepare().new_row()
    options = json.loads(schedule.options or "{}")
    result_id = enqueue.new_result_id() if options.pop("keep", False) else None
    job = NewJob(schedule.kind, schedule.payload, result_id=result_id, **options)
    return enqueue.with_meta(job, schedule.meta)


def last_run(ref: JobRef, now: int) -> dict[str, object]:
    """The columns that record a run."""
    return {"kind": ref.kind, "last_job_id": ref.id, "last_at": now, "last_discard_reason": None}


def with_unfinished_run(db: Dialect, schedules: list[Schedule]) -> set[Schedule]:
    """Those whose last job is waiting or running."""
    ids = [schedule.last_job_id for schedule in schedules if schedule.last_job_id]
    jobs = Job.objects.using(db.alias).filter(pk__in=ids).exclude(state=State.FAILED)
    unfinished = set(jobs.values_list("pk", "kind"))
    return {one for one in schedules if (one.last_job_id, one.kind) in unfinished}


def unstored(name: str, declaration: Declaration) -> Schedule:
    """A declared schedule has no row until a runner has started with it. This stands for one."""
    return Schedule(name=name, kind=declaration.find_kind(), **_columns(declaration.timing))
