"""What code and the admin do to one schedule, in the caller's transaction."""

from django.db.models import QuerySet

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.models import Schedule
from porch_django.queue import middleware
from porch_django.queue.definitions import names
from porch_django.queue.lifecycle import enqueue
from porch_django.queue.lifecycle.enqueue import JobRef, PreparedJob
from porch_django.queue.schedules import rows
from porch_django.queue.schedules.declarations import check_job, declared
from porch_django.queue.schedules.timing import Timing
from porch_django.wake import pokes


class Overlap(Exception):
    """The schedule's last job has not finished."""

    def __init__(self, job_id: int) -> None:
        super().__init__(job_id)
        self.job_id = job_id


def callers_scope() -> str:
    return rows.scope_key(middleware.new_meta(""))


def is_declared(scope: str, name: str) -> bool:
    """Refuses a name that no schedule could have."""
    if isinstance(name, str) and name in declared():
        return not scope
    names.check(name, "schedule name")
    return False


def put(name: str, job: PreparedJob, timing: Timing) -> None:
    names.check(name, "schedule name")
    meta = middleware.without_trace(middleware.new_meta(check_job(job).kind))
    _refuse_declared(rows.scope_key(meta), name)
    db = dialects.current()
    rows.write_job(db, name, job, meta, timing)
    pokes.send_on_commit(db.connection)


def delete(scope: str, name: str) -> bool:
    _refuse_declared(scope, name)
    db = dialects.current()
    with db.writing():
        return bool(rows.current(db).filter(scope=scope, name=name).delete()[0])


def pause(scope: str, name: str) -> bool:
    db = dialects.current()
    with db.writing():
        return bool(_row(db, scope, name).update(paused=True))


def resume(scope: str, name: str) -> bool:
    db = dialects.current()
    with db.writing():
        row = _row(db, scope, name)
        if (schedule := row.select_for_update().first()) and schedule.paused:
            now, next_at = db.now(), schedule.next_at
            if next_at <= now or schedule.fault:
                next_at = rows.timing_of(schedule).tick_following(next_at, now)
            row.update(paused=False, next_at=next_at, planned_at=now, fault=None)
            pokes.send_on_commit(db.connection)
    return schedule is not None


def run_now(scope: str, name: str, *, beside: int | None = None) -> JobRef | None:
    """Enqueue a run outside the schedule. It counts as the last run, and the next stays put.

    Raises `Overlap` while the last job is unfinished, unless `beside` is that job's id.
    """
    db = dialects.current()
    with db.writing():
        row = _row(db, scope, name)
        if not (schedule := row.select_for_update().first()):
            return None
        last = schedule.last_job_id
        if last and last != beside and rows.with_unfinished_run(db, [schedule]):
            raise Overlap(last)
        ref = enqueue.store(rows.new_job(schedule))
        row.update(**rows.last_run(ref, db.now()))
    return ref


def _row(db: Dialect, scope: str, name: str) -> QuerySet[Schedule]:
    """A declared schedule is stored first, if no runner has done that yet."""
    row = rows.current(db).filter(scope=scope, name=name)
    if is_declared(scope, name) and not row.exists():
        rows.write_declared(db, name, declared()[name], db.now())
    return row


def _refuse_declared(scope: str, name: str) -> None:
    if is_declared(scope, name):
        raise ValueError(
            f"The schedule {name!r} is declared in code. Change it there, or pause it."
        )
