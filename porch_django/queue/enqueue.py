"""Writing new jobs, on the caller's connection and inside the caller's transaction."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from django.db import DatabaseError

from porch_django import clock, internals
from porch_django.clock import Duration
from porch_django.queue import dialects, payloads, registry
from porch_django.queue.definition import Definition
from porch_django.queue.dialects.base import NewJob, Placement
from porch_django.queue.options import check_priority
from porch_django.wake import pokes

_CHUNK_ROWS = 2000
_CHUNK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class JobRef:
    """Names an enqueued job. Not the model, whose `save()` would revive a finished one."""

    id: int
    kind: str
    result_id: str | None = None


def placement_of(definition: Definition | None) -> Placement:
    if definition is None:
        return Placement()
    return Placement(definition.options.queue, definition.options.priority)


def adjust(
    placement: Placement,
    *,
    delay: Duration | None = None,
    run_after: datetime | None = None,
    priority: int | None = None,
    queue: str | None = None,
) -> Placement:
    if delay is not None and run_after is not None:
        raise ValueError("Give delay or run_after, not both.")
    if delay is not None:
        delay_ms = clock.to_ms(clock.seconds(delay, "delay"))
        placement = replace(placement, delay_ms=delay_ms, not_before=0)
    if run_after is not None:
        if not isinstance(run_after, datetime):
            raise TypeError(f"run_after must be a datetime, not {run_after!r}. Or use delay.")
        placement = replace(placement, delay_ms=0, not_before=max(0, clock.to_stamp(run_after)))
    if priority is not None:
        placement = replace(placement, priority=check_priority(priority))
    if queue is not None:
        placement = replace(placement, queue=registry.check_name(queue, "queue name"))
    return placement


def new_job(
    definition: Definition | None, arguments: Mapping[str, Any], *, bare_values: bool = False
) -> NewJob:
    if definition is None:
        return NewJob(payloads.encode(arguments), None, None)
    payload = payloads.encode(arguments, definition.parameters.hint_for, bare_values=bare_values)
    result_id = secrets.token_hex(16) if definition.options.keep else None
    return NewJob(payload, definition.unique_key(payload), result_id)


def insert(kind: str, placement: Placement, job: NewJob) -> JobRef:
    db = dialects.current()
    try:
        job_id = db.insert(kind, placement, job)
    except DatabaseError:
        # A caller who swallows the error must not commit without the job.
        internals.break_transaction(db.connection)
        raise
    later = placement.delay_ms or placement.not_before
    pokes.send_on_commit(db.connection, "" if later else f"{placement.queue} {kind}")
    return JobRef(job_id, kind, job.result_id)


def insert_many(kind: str, placement: Placement, jobs: Iterable[NewJob]) -> int:
    db, count = dialects.current(), 0
    with db.writing():
        if placement.delay_ms:
            placement = replace(placement, delay_ms=0, not_before=db.now() + placement.delay_ms)
        for chunk in _chunks(jobs):
            db.insert_many(kind, placement, chunk)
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
    placement = adjust(
        placement_of(definition), delay=delay, run_after=run_after, priority=priority, queue=queue
    )
    try:
        # Where the handler is not imported, an enum's value is the only way to name its member.
        job = new_job(definition, payload or {}, bare_values=True)
    except KeyError as error:
        raise TypeError(f"The unique key of {kind} needs the argument {error}.") from None
    return insert(kind, placement, job)
