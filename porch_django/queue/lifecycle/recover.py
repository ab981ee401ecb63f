"""Freeing claims that no thread will ever end: a dead runner's, or a stopping one's own."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from django.db import transaction

from porch_django import signals
from porch_django.db.base import Dialect, chunked, listed
from porch_django.db.database import Sql
from porch_django.models import Job
from porch_django.queue import failures, retries
from porch_django.queue.claims import SUSPECT_AFTER_CRASHES
from porch_django.queue.definitions import registry
from porch_django.queue.failures import Failure
from porch_django.queue.lifecycle import finish
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_DEATHS_ALONE = 2
# A row that was set running by hand belongs to runner 0, which has no heartbeat.
OWNER = "COALESCE(runner_id, 0)"


@dataclass(frozen=True, slots=True)
class Departure:
    """How a runner left its claims."""

    crashed: bool
    timed_out: Collection[int] = ()  # Jobs that it ended its process to stop.
    delay: float | None = None  # Seconds until the jobs are due, as their threads may run on.
    interrupts: bool = True  # False if none of the jobs was running.


CRASH = Departure(crashed=True)
CLEAN = Departure(crashed=False, interrupts=False)


def claimed_by(db: Dialect, runner_id: int) -> list[int]:
    sql = f"SELECT id FROM {db.by_claim} WHERE state = 'running' AND {OWNER} = {runner_id:d}"
    return [row[0] for row in db.rows(sql)]


def release(db: Dialect, runner_id: int, ids: list[int], departure: Departure) -> int:
    """End a runner's claims on these jobs, and return how many.

    A row that is locked stays as it is: its transaction may be about to finish the job.
    """
    released = 0
    for chunk in chunked(ids):
        with db.writing(impatient=True):
            rows = db.rows(
                f"SELECT id, claim, alone OR cancelled FROM {db.by_id} "
                f"WHERE id IN ({listed(chunk)}) AND {OWNER} = {runner_id:d} "
                f"AND state = 'running' {db.skip_locked}"
            )
            if departure.crashed:
                db.update([row[0] for row in rows], {"crashes": Sql("crashes + 1")})
            plain = []
            for job_id, token, marked in rows:
                special = marked or job_id in departure.timed_out
                job = finish.lock(db, job_id, token) if special else None
                if not (job and _charge(db, job, departure)):
                    plain.append(job_id)
            changes = finish.waiting(db, departure.delay, begun=departure.interrupts)
            if departure.interrupts and not departure.crashed:
                changes["interruptions"] = Sql("COALESCE(interruptions, 0) + 1")
            db.update(plain, changes)
        released += len(rows)
    return released


def _charge(db: Dialect, job: Job, departure: Departure) -> bool:
    """Fail the job if this departure calls for it, and say whether it did.

    Only a runner that has the handler knows what follows a final failure, such as `on_failure`.
    Any other leaves that to the job's next claim.
    """
    definition = registry.get(job.kind)
    if job.cancelled:
        if ends := bool(definition or job.discard_reason):
            finish.fail_cancelled(db, job)
        return ends
    if job.pk in departure.timed_out:
        error = TimeoutError("It ran past its timeout, so its process was replaced.")
        options = definition.options if definition else None
        delay = retries.delay_after(job.kind, options, job.attempts + 1)
        _fail(db, job, error, None if delay is None else max(delay, departure.delay or 0))
        return True
    if departure.crashed:
        job.crashes_alone += 1
        db.update([job.pk], {"crashes_alone": job.crashes_alone})
        return bool(definition) and fail_if_deadly(db, job)
    return False


def fail_if_deadly(db: Dialect, job: Job) -> bool:
    """Fail a locked job that has died alone too often, and say whether it had."""
    if job.crashes_alone < _DEATHS_ALONE:
        return False
    error = failures.Crashed(
        f"It was caught in {SUSPECT_AFTER_CRASHES} crashes, and then its process died "
        f"{_DEATHS_ALONE} more times while it ran alone. Look for a segfault, a call that "
        "ends the process, or a lack of memory."
    )
    _fail(db, job, error, None, spend=False)
    return True


def _fail(
    db: Dialect, job: Job, error: Exception, delay: float | None, *, spend: bool = True
) -> None:
    definition, attempt, final = registry.get(job.kind), job.attempts + 1, delay is None
    keep = bool(definition and definition.options.keep)
    finish.fail(db, job, Failure.of(error), delay, keep=keep, spend=spend)
    logger.error("%s failed: %s", job, error, extra={"job_failure": True, "mail_admins": final})
    announce = partial(signals.job_lost.send_robust, None, job=job, attempt=attempt)
    transaction.on_commit(lambda: announce(exception=error, final=final), db.alias)
