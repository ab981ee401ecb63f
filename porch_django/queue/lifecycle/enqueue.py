"""Writing new jobs, on the caller's connection and inside the caller's transaction."""

import functools
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import DatabaseError
from django.views.decorators.debug import sensitive_variables

from porch_django.db import dialects
from porch_django.db.rows import NewJob
from porch_django.queue.codec import payloads
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.definitions.options import check_priority
from porch_django.support import clock, internals
from porch_django.support.clock import Duration
from porch_django.wake import pokes

_CHUNK_ROWS = 2000
_CHUNK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class JobRef:
    """Names an enqueued job. Not the model, whose `save()` would revive a finished one."""

    id: int
    kind: str
    result_id: str | None = None


def template(kind: str, definition: Definition | None) -> NewJob:
    """What every job of a kind has in common, for `adjust` and `fill`."""
    if definition is None:
        return NewJob(kind)
    return NewJob(kind, queue=definition.options.queue, priority=definition.options.priority)


def adjust(
    job: NewJob,
    *,
    delay: Duration | None = None,
    run_after: datetime | None = None,
    priority: int | None = None,
    queue: str | None = None,
) -> NewJob:
    if delay is not None and run_after is not None:
        raise ValueError("Give delay or run_after, not both.")
    if delay is not None:
        job = job._replace(delay_ms=clock.to_ms(clock.seconds(delay, "delay")), not_before=0)
    if run_after is not None:
        if not isinstance(run_after, datetime):
            raise TypeError(f"run_after must be a datetime, not {run_after!r}. Or use delay.")
        job = job._replace(delay_ms=0, not_before=max(0, clock.to_stamp(run_after)))
    if priority is not None:
        job = job._replace(priority=check_priority(priority))
    if queue is not None:
        job = job._replace(queue=registry.check_name(queue, "queue name"))
    return job


def fill(
    job: NewJob,
    definition: Definition | None,
    arguments: Mapping[str, Any],
    *,
    bare_values: bool = False,
) -> NewJob:
    """Give a template its payload, and the columns that follow from it."""
    if definition is None:
        return job._replace(payload=payloads.encode(arguments))
    payload = payloads.encode(arguments, definition.parameters.hint_for, bare_values=bare_values)
    result_id = new_result_id() if definition.options.keep else None
    return job.filled(payload, definition.unique_key(payload), result_id)


def new_result_id() -> str:
    return secrets.token_hex(16)


def insert(job: NewJob) -> JobRef:
    db = dialects.current()
    try:
        job_id = db.insert(job)
    except DatabaseError:
        # A caller who swallows the error must not commit without the job.
        internals.break_transaction(db.connection)
        raise
    later = job.delay_ms or job.not_before
    pokes.send_on_commit(db.connection, "" if later else f"{job.queue} {job.kind}")
    return JobRef(job_id, job.kind, job.result_id)


def insert_many(jobs: Iterable[NewJob]) -> int:
    db, count = dialects.current(), 0
    now = functools.cache(db.now)
    timed = (job._replace(not_before=now() + job.delay_ms) if job.delay_ms else job for job in jobs)
    with db.writing():
        for chunk in _chunks(timed):
            db.insert_many(chunk)
            count += len(chunk)
        if count:
            pokes.send_on_commit(db.connection)
    return count


def _chunks(jobs: Iterable[NewJob]) -> Iterator[list[NewJob]]:
    chunk, size = [], 0
    for job in jobs:
        chunk.append(job)
        size += len(job.payload)
        if len(chunk) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


@sensitive_variables()
def enqueue(
    kind: str,
    payload: Mapping[str, Any] | None = None,
    *,
    delay: Duration | None = None,
    run_after: datetime | None = None,
    priority: int | None = None,
    queue: str | None = None,
) -> JobRef:
    """Enqueue by name, with the handler's options if it is registered in this process."""
    kind = registry.check_name(kind, "kind")
    if not isinstance(payload, Mapping | None):
        raise TypeError(f"payload must be a dict of arguments, not {type(payload).__name__}.")
    definition = registry.get(kind)
    job = adjust(
        template(kind, definition), delay=delay, run_after=run_after, priority=priority, queue=queue
    )
    try:
        # Where the handler is not imported, an enum's value is the only way to name its member.
        job = fill(job, definition, payload or {}, bare_values=True)
    except KeyError as error:
        raise TypeError(f"The unique key of {kind} needs the argument {error}.") from None
    return insert(job)
