"""A call of a task, as a new job."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.dateparse import parse_datetime

from porch_django.celery import refusals, values
from porch_django.celery.result import AsyncResult
from porch_django.db import dialects
from porch_django.db.rows import NewJob
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.parameters import BY_POSITION
from porch_django.queue.lifecycle import enqueue
from porch_django.support import clock

if TYPE_CHECKING:
    from porch_django.celery.settings import Settings

CALL_OPTIONS = ("countdown", "eta", "queue", "priority", "expires", "ignore_result")


def new_job(
    conf: "Settings",
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    options: Mapping[str, Any],
) -> NewJob:
    refusals.check_options("option of a call", options, CALL_OPTIONS)
    check_call(name, args, kwargs)
    given = {**conf.route(name), **{k: v for k, v in options.items() if v is not None}}
    handler = registry.get(registry.check_name(name, "kind"))
    labels = getattr(handler, "labels", None) if handler else []
    if handler and labels is None:  # It has moved to `@job`.
        arguments = handler.bind(tuple(args), kwargs)
    else:
        given.setdefault("queue", conf.task_default_queue)
        arguments = by_name(labels or [], args, kwargs)
    job = enqueue.fill(enqueue.template(name, handler), handler, arguments)
    if not (given.get("ignore_result") or job.unique_key):
        job = job._replace(result_id=enqueue.new_result_id())
    priority = conf.porch_priority(given["priority"]) if "priority" in given else None
    job = enqueue.adjust(job, queue=given.get("queue"), priority=priority)
    wait = max(0, seconds_until(given.get("countdown") or given.get("eta") or 0))
    if wait:
        job = enqueue.adjust(job, delay=wait)
    if "expires" in given:  # Celery counts it from the call, and porch from when the job is due.
        left = seconds_until(given["expires"]) - wait
        job = enqueue.adjust(job, expires=left) if left > 0 else job._replace(expires_at=1)
    return job


def check_call(name: str, args: object, kwargs: object) -> None:
    if not (isinstance(args, list | tuple) and isinstance(kwargs, Mapping)):
        raise TypeError(f"{name}: args must be a list or a tuple, and kwargs a dict.")


def send(job: NewJob) -> AsyncResult:
    ref = enqueue.insert(job)
    result = AsyncResult(task_id(ref.id, ref.result_id))
    result.ignored = ref.result_id is None
    result.sent_in_transaction = dialects.current().connection.in_atomic_block
    return result


def task_id(job_id: int, result_id: str | None) -> str:
    """A job that keeps no result goes by its own id, signed so that no one can guess it."""
    if result_id is None:
        signature = salted_hmac("porch task id", str(job_id), algorithm="sha256").hexdigest()
        result_id = f"{signature[:16]}{job_id:016x}"
    return str(UUID(result_id))


def by_name(
    labels: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Names let the admin mask a secret, and let a `@job` of the same kind take over the row."""
    names = [
        labels[n] if n < len(labels) and labels[n] not in kwargs else f"${n}"
        for n in range(len(args))
    ]
    if reserved := kwargs.keys() & {BY_POSITION, *names}:
        raise TypeError(f"The name {min(reserved)!r} is reserved. Rename it.")
    arguments: dict[str, Any] = values.pack({**dict(zip(names, args, strict=True)), **kwargs})
    return {**arguments, BY_POSITION: names} if names else arguments


def seconds_until(when: float | timedelta | datetime | str) -> float:
    if isinstance(when, str):
        when = parse_datetime(when) or when
    if isinstance(when, datetime):  # Celery reads a naive one as UTC.
        moment = when.replace(tzinfo=UTC) if timezone.is_naive(when) else when
        return (moment - datetime.now(UTC)).total_seconds()
    if isinstance(when, int | float) and when < 0:
        return when
    return clock.seconds(when, "countdown, eta or expires")
