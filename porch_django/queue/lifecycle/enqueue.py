"""Writing new jobs, on the caller's connection and inside the caller's transaction."""

import functools
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, TypedDict, Unpack

from django.db import DatabaseError
from django.views.decorators.debug import sensitive_variables

from porch_django.db import dialects
from porch_django.db.rows import NewJob
from porch_django.queue import middleware
from porch_django.queue.codec import marks, payloads
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition, digest
from porch_django.queue.definitions.options import check_priority, period
from porch_django.support import clock, internals
from porch_django.support.clock import Duration
from porch_django.wake import hints, pokes

_CHUNK_ROWS = 2000
_CHUNK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class JobRef:
    """Names an enqueued job. Not the model, whose `save()` would revive a finished one."""

    id: int
    kind: str
    result_id: str | None = None


class EnqueueOptions(TypedDict, total=False):
    delay: Duration | None
    run_after: datetime | None
    priority: int | None
    queue: str | None
    timeout: Duration | None
    expires: Duration | None


@dataclass(frozen=True, slots=True, repr=False)
class PreparedJob:
    """A job that is checked and encoded, for a batch or a schedule to store."""

    row: NewJob

    def __repr__(self) -> str:
        return f"<PreparedJob {self.row.kind}>"

    @property
    def kind(self) -> str:
        return self.row.kind

    def new_row(self) -> NewJob:
        """It may be stored many times, and each job needs a result id of its own."""
        return self.row._replace(result_id=new_result_id()) if self.row.result_id else self.row


class Eager(Protocol):
    """Runs jobs in the caller."""

    def is_running_a_job(self) -> bool: ...
    def store(self, job: NewJob) -> JobRef: ...


eager: Eager | None = None  # Set while `PORCH["EAGER"]` is on.


def template(kind: str, definition: Definition | None) -> NewJob:
    """What every job of a kind has in common, for `adjust` and `fill`."""
    if definition is None:
        return NewJob(kind)
    options = definition.options
    job = NewJob(kind, queue=options.queue, priority=options.priority)
    return adjust(job, expires=options.expires)


def adjust(job: NewJob, **options: Unpack[EnqueueOptions]) -> NewJob:
    if unknown := options.keys() - EnqueueOptions.__annotations__.keys():
        known = ", ".join(EnqueueOptions.__annotations__)
        raise TypeError(f"There is no option {min(unknown)!r} for one enqueue. Use {known}.")
    delay, run_after = options.get("delay"), options.get("run_after")
    if delay is not None and run_after is not None:
        raise ValueError("Give delay or run_after, not both.")
    if delay is not None:
        job = job._replace(delay_ms=clock.to_ms(clock.seconds(delay, "delay")), not_before=0)
    if run_after is not None:
        if not isinstance(run_after, datetime):
            raise TypeError(f"run_after must be a datetime, not {run_after!r}. Or use delay.")
        job = job._replace(delay_ms=0, not_before=max(0, clock.to_stamp(run_after)))
    if (priority := options.get("priority")) is not None:
        job = job._replace(priority=check_priority(priority))
    if (queue := options.get("queue")) is not None:
        job = job._replace(queue=registry.check_name(queue, "queue name"))
    if (timeout := options.get("timeout")) is not None:
        job = job._replace(timeout_ms=clock.to_ms(period(timeout, "timeout")))
    if (expires := options.get("expires")) is not None:
        job = job._replace(expires_ms=clock.to_ms(period(expires, "expires")))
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
    payload = marks.add(payload, definition.sensitive_names)
    result_id = new_result_id() if definition.options.keep else None
    return job.filled(payload, definition.unique_key(payload), result_id)


def with_payload(job: NewJob, definition: Definition, payload: str) -> NewJob:
    """As `fill`, with another job's stored payload, which may not fit. Its run will say how."""
    payload, unique_key = marks.add(payload, definition.sensitive_names), None
    with suppress(KeyError, TypeError, ValueError):
        unique_key = definition.unique_key(payload)
    return job.filled(payload, unique_key, new_result_id() if definition.options.keep else None)


def new_result_id() -> str:
    return secrets.token_hex(16)


def with_meta(job: NewJob, meta: str | None) -> NewJob:
    """Jobs of different scopes get different unique keys."""
    if meta is None:
        return job
    if job.unique_key and (scope := middleware.scope_of(meta)):
        job = job._replace(unique_key=digest(job.unique_key, scope)[:16].hex())
    return job._replace(meta=meta)


def _timed(job: NewJob, now: int) -> NewJob:
    not_before = now + job.delay_ms if job.delay_ms else job.not_before
    expires_at = job.expires_ms and max(not_before, now) + job.expires_ms
    return job._replace(not_before=not_before, expires_at=expires_at, delay_ms=0)


def insert(job: NewJob) -> JobRef:
    """On behalf of the app's code, so with the `meta` that middleware takes from its context."""
    job = with_meta(job, middleware.new_meta(job.kind))
    return eager.store(job) if eager else write(job)


def store(job: NewJob) -> JobRef:
    """On porch's own behalf. It is eager only if an eager job caused it, so never in a runner."""
    return eager.store(job) if eager and eager.is_running_a_job() else write(job)


def write(job: NewJob) -> JobRef:
    db = dialects.current()
    try:
        job_id = db.insert(_timed(job, db.now()) if job.expires_ms else job)
    except DatabaseError:
        # A caller who swallows the error must not commit without the job.
        internals.break_transaction(db.connection)
        raise
    later = job.delay_ms or job.not_before
    hint = "" if later else hints.new_job(job.queue, job.kind, job.priority, job_id)
    pokes.send_on_commit(db.connection, hint)
    return JobRef(job_id, job.kind, job.result_id)


def insert_many(jobs: Iterable[NewJob]) -> int:
    """All or none. Middleware is asked once for each kind."""
    db, count = dialects.current(), 0
    now, meta_for = functools.cache(db.now), functools.cache(middleware.new_meta)
    if middleware.hooks("enqueue"):
        jobs = (with_meta(job, meta_for(job.kind)) for job in jobs)
    if eager:
        with db.writing():
            return len([eager.store(job) for job in jobs])
    jobs = (_timed(job, now()) if job.delay_ms or job.expires_ms else job for job in jobs)
    with db.writing():
        for chunk in _chunks(jobs):
            db.insert_many(chunk)
            count += len(chunk)
        if count:
            pokes.send_on_commit(db.connection)
    return count


def _chunks(jobs: Iterable[NewJob]) -> Iterator[list[NewJob]]:
    chunk, size = [], 0
    for job in jobs:
        chunk.append(job)
        size += len(job.payload) + len(job.meta or "")
        if len(chunk) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


@sensitive_variables()
def enqueue(
    kind: str,
    payload: Mapping[str, Any] | None = None,
    **options: Unpack[EnqueueOptions],
) -> JobRef:
    """Enqueue by name, with the handler's options if it is registered in this process."""
    kind = registry.check_name(kind, "kind")
    if not isinstance(payload, Mapping | None):
        raise TypeError(f"payload must be a dict of arguments, not {type(payload).__name__}.")
    definition = registry.get(kind)
    job = adjust(template(kind, definition), **options)
    try:
        # Where the handler is not imported, an enum's value is the only way to name its member.
        job = fill(job, definition, payload or {}, bare_values=True)
    except KeyError as error:
        raise TypeError(f"The unique key of {kind} needs the argument {error}.") from None
    return insert(job)
