"""What else changes when `finish` ends a job, in the same transaction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.utils.encoding import force_str

from porch_django.db.base import Dialect, chunked, listed
from porch_django.db.expressions import id_in
from porch_django.models import Job, Schedule
from porch_django.queue import failures, middleware, results
from porch_django.queue.batches import counts, settling
from porch_django.queue.codec import payloads
from porch_django.queue.definitions import registry
from porch_django.queue.failures import Failure
from porch_django.queue.lifecycle import enqueue

_IS_LAST_RUN = "EXISTS (SELECT 1 FROM wf_schedules WHERE last_job_id = wf_jobs.id)"


def enqueue_on_failure(db: Dialect, job: Job, failure: Failure) -> None:
    definition = registry.get(job.kind)
    if not (callback := definition and definition.options.on_failure):
        return
    row = db.job_row(job.pk)
    try:
        payloads.decode(row.payload)
        middleware.read_meta(row.meta)
    except payloads.BadPayload:
        return
    new = enqueue.with_payload(callback.template, callback.definition, force_str(row.payload))
    enqueue.store(enqueue.with_meta(new._replace(cause=failures.append(None, failure)), job.meta))


def delete_steps(db: Dialect, job_ids: Sequence[int]) -> None:
    """Those of jobs that have gone. Another runner may have taken one over, and needs its steps."""
    for chunk in chunked(job_ids):
        db.run(
            f"DELETE FROM wf_steps WHERE job_id IN ({listed(chunk)}) "
            "AND NOT EXISTS (SELECT 1 FROM wf_jobs WHERE wf_jobs.id = wf_steps.job_id)"
        )


@contextmanager
def of_discard(db: Dialect, ids: Sequence[int], reason: str) -> Iterator[None]:
    """Around the deletion of these jobs: their results, steps, batches and schedules follow."""
    members = Counter[str]()
    stepped: list[int] = []
    for chunk in chunked(ids):
        rows = db.rows(
            f"SELECT id, result_id, batch_id, {_IS_LAST_RUN}, has_steps FROM {db.by_id} "
            f"WHERE id IN ({listed(chunk)}) "
            f"AND (result_id IS NOT NULL OR batch_id IS NOT NULL OR {_IS_LAST_RUN} OR has_steps)"
        )
        members.update(batch_id for _, _, batch_id, *_ in rows if batch_id)
        stepped += [job_id for job_id, *_, has_steps in rows if has_steps]
        if last_runs := [job_id for job_id, *_, is_last_run, _ in rows if is_last_run]:
            _tell_schedules(db, last_runs, reason)
        if keeping := [job_id for job_id, result_id, *_ in rows if result_id]:
            jobs = Job.objects.using(db.alias).filter(id_in(keeping)).defer("payload")
            results.keep(db, [results.of(job, "discarded", note=reason) for job in jobs])
    yield
    delete_steps(db, stepped)
    for batch_id, count in members.items():
        counts.record(db, batch_id, discarded=count)
    if members:
        settling.after_commit(db, members)


def _tell_schedules(db: Dialect, job_ids: Sequence[int], reason: str) -> None:
    """Or a last run that is gone would read as a success.

    A locked row is passed over: a runner must not wait for the app's transaction.
    """
    rows = Schedule.objects.using(db.alias)
    free = rows.filter(last_job_id__in=job_ids).select_for_update(skip_locked=True)
    rows.filter(pk__in=list(free.values_list("pk", flat=True))).update(last_discard_reason=reason)
