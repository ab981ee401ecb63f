"""Creating a batch, and changing who is in it. Each joins the caller's transaction."""

import json
import reprlib
import secrets
from collections.abc import Iterable, Iterator

from django.db.models import QuerySet

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.db.rows import NewJob
from porch_django.models import Batch, BatchState, Job, State
from porch_django.queue import middleware, scopes
from porch_django.queue.batches import counts, settling
from porch_django.queue.lifecycle import actions, enqueue
from porch_django.queue.lifecycle.enqueue import PreparedJob

_LONGEST_NAME = 255


def of(batch_id: str) -> QuerySet[Job]:
    """The members that are waiting, running or failed. The others have no row."""
    return Job.objects.using(dialects.alias()).filter(batch_id=batch_id)


def create(
    name: str,
    jobs: Iterable[PreparedJob],
    *,
    on_success: PreparedJob | None = None,
    on_failure: PreparedJob | None = None,
    waiter_id: int | None = None,
) -> str:
    """Returns the batch's id. The job `waiter_id` is made due whenever the batch ends."""
    db, batch_id = dialects.current(), secrets.token_hex(16)
    batch = Batch(id=batch_id, name=_checked_name(name), waiter_id=waiter_id)
    batch.scope = scopes.confined_to()
    batch.on_success = _stored_callback(batch_id, on_success, "on_success")
    batch.on_failure = _stored_callback(batch_id, on_failure, "on_failure")
    rows = _rows(batch_id, _checked_jobs(jobs))
    with db.writing():
        batch.created_at = db.now()
        batch.save(using=db.alias, force_insert=True)
        if not _insert(db, batch_id, rows):
            store = enqueue.eager.store if enqueue.eager else enqueue.write
            settling.end(db, batch, BatchState.SUCCEEDED, store)
    return batch_id


def add(batch_id: str, jobs: Iterable[PreparedJob]) -> int:
    db, rows = dialects.current(), _rows(batch_id, _checked_jobs(jobs))
    with db.writing():
        if (state := settling.hold(db, batch_id)) not in settling.OPEN:
            fate = {"succeeded": "has succeeded", "discarded": "was discarded"}
            raise ValueError(
                f"The batch {batch_id} {fate.get(state or '', 'was pruned or never committed')}, "
                "so it takes no more jobs. Add them from one of its members, which keeps it "
                "running, or create another batch."
            )
        if not (count := _insert(db, batch_id, rows)):
            settling.after_commit(db, [batch_id])  # Its last member may have met this lock.
        elif state == BatchState.FAILED:
            settling.reopen(db, batch_id)
    return count


def retry_failed(batch_id: str) -> int:
    """In one transaction, or the batch could fail again between two parts of the retry."""
    with dialects.current().writing():
        return actions.retry(of(batch_id).filter(state=State.FAILED))


def discard(batch_id: str) -> bool:
    db = dialects.current()
    with db.writing():
        if not (batch := settling.lock(db, batch_id)) or batch.state not in settling.OPEN:
            return False
        settling.end(db, batch, BatchState.DISCARDED)
        actions.discard_or_stop(of(batch_id), "Its batch was discarded.")
    return True


def _insert(db: Dialect, batch_id: str, rows: Iterable[NewJob]) -> int:
    if count := enqueue.insert_many(rows):
        counts.record(db, batch_id, added=count)
    return count


def _rows(batch_id: str, jobs: Iterable[PreparedJob]) -> Iterator[NewJob]:
    for job in jobs:
        row = _prepared(job, "Each member of a batch").new_row()
        if row.unique_key:
            raise ValueError(
                f"{row.kind} is unique, so a job outside the batch could run in a member's place. "
                "Give the batch a handler without `unique`."
            )
        yield row.in_batch(batch_id)


def _stored_callback(batch_id: str, job: PreparedJob | None, option: str) -> str | None:
    if job is None:
        return None
    # Merged with a duplicate, it would run for one of two batches.
    row = _prepared(job, option).new_row()._replace(callback_of=batch_id, unique_key=None)
    row = enqueue.with_meta(row, middleware.new_meta(row.kind))
    return json.dumps({name: value for name, value in row._asdict().items() if value is not None})


def _prepared(job: object, subject: str) -> PreparedJob:
    if isinstance(job, PreparedJob):
        return job
    raise TypeError(
        f"{subject} must come from handler.prepare(...), not be a {type(job).__name__}."
    )


def _checked_jobs(jobs: Iterable[PreparedJob]) -> Iterable[PreparedJob]:
    if isinstance(jobs, Iterable):
        return jobs
    raise TypeError(
        f"A batch takes a list or a generator of handler.prepare(...), not a {type(jobs).__name__}."
    )


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A batch's name comes first, and is text, not a {type(name).__name__}.")
    if not name.strip() or len(name) > _LONGEST_NAME or "\0" in name:
        raise ValueError(
            f"A batch's name takes 1 to {_LONGEST_NAME} characters and no NUL, "
            f"not {reprlib.repr(name)}."
        )
    return name
