"""A task as a row of porch's tables, and that row as Celery's state."""

import ast
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.crypto import constant_time_compare, salted_hmac

from porch_django.celery import definition, refusals, values
from porch_django.celery.exceptions import Retry, TaskRevokedError
from porch_django.celery.result import AsyncResult
from porch_django.celery.settings import Settings
from porch_django.db import dialects
from porch_django.db.rows import NewJob
from porch_django.models import Job, State
from porch_django.queue import failures, middleware, results
from porch_django.queue.attempts import current_attempt
from porch_django.queue.claims import Claim
from porch_django.queue.codec import payloads
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle import enqueue, finish, one_job
from porch_django.queue.result_state import NotStored

_STATE = "celery_state"  # In a job's meta, what `update_state` gave. Stored rows depend on it.


def new_job(
    conf: Settings,
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    options: Mapping[str, Any],
) -> NewJob:
    refusals.check_options("option of a call", options, definition.CALL_OPTIONS)
    given = {**conf.route(name), **{k: v for k, v in options.items() if v is not None}}
    handler = registry.get(registry.check_name(name, "kind"))
    if handler is None or isinstance(handler, definition.TaskDefinition):
        given.setdefault("queue", conf.task_default_queue)
        arguments = definition.by_name(handler, args, kwargs)
    else:  # It has moved to `@job`.
        arguments = dict(handler.bind(tuple(args), kwargs))
    job = enqueue.fill(enqueue.template(name, handler), handler, arguments)
    if not (given.get("ignore_result") or job.unique_key):
        job = job._replace(result_id=enqueue.new_result_id())
    priority = conf.porch_priority(given["priority"]) if "priority" in given else None
    job = enqueue.adjust(job, queue=given.get("queue"), priority=priority)
    wait = max(0, definition.seconds_until(given.get("countdown") or given.get("eta") or 0))
    if wait:
        job = enqueue.adjust(job, delay=wait)
    if "expires" in given:  # Celery counts it from the call, and porch from when the job is due.
        left = definition.seconds_until(given["expires"]) - wait
        job = enqueue.adjust(job, expires=left) if left > 0 else job._replace(expires_at=1)
    return job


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


def revoke(given: object) -> None:
    with suppress(ValueError):  # As in Celery, an unknown id is no error.
        uuid = UUID(str(given))
        job_id = uuid.int % 2**63
        one_job.discard(job_id if constant_time_compare(task_id(job_id, None), str(uuid)) else uuid)


def check_may_wait(sent_in_transaction: bool, *, in_a_job: bool) -> None:
    if current_attempt.get(None) and not in_a_job:
        raise RuntimeError("Never call result.get() within a task: it may wait for its own thread.")
    if sent_in_transaction and dialects.current().connection.in_atomic_block:
        raise RuntimeError(
            "No runner sees this task until your transaction commits, so get() would never return. "
            "Call it after the commit. In a test, call drain() first, or set task_always_eager."
        )


def current_claim() -> Claim:
    return current_attempt.get().claim


def _claimed() -> QuerySet[Job]:
    claim = current_claim()
    return Job.objects.using(dialects.alias()).filter(pk=claim.id, claim=claim.token)


def replace_arguments(arguments: Mapping[str, Any]) -> None:
    _claimed().update(payload=payloads.encode(arguments))


def store_state(state: str | None, info: Any) -> None:
    claim = current_claim()
    meta = {**middleware.read_meta(claim.meta), _STATE: [claim.token, state, values.pack(info)]}
    _claimed().update(meta=payloads.encode_value(meta, subject="The meta of update_state"))


def state_of(given: object) -> tuple[str, Any]:
    """The state and its `info`. An id that is unknown is pending."""
    row = results.row_of(given)
    if row is None:
        return "PENDING", None
    errors = failures.load(row.errors)
    if isinstance(row, Job) and row.state != State.FAILED:
        token, state, info = middleware.read_meta(row.meta).get(_STATE, (0, None, None))
        if state and token == row.claim:
            return state, values.unpack(info)
        if not (row.attempts and errors):
            return "PENDING", None
        error = _rebuild(errors[-1])
        return "RETRY", None if isinstance(error, Retry) else error
    if isinstance(row, Job) or row.status == "failed":
        return "FAILURE", _rebuild(errors[-1]) if errors else failures.Cancelled()
    if row.status == "discarded":
        return "REVOKED", TaskRevokedError("expired" if row.note == finish.EXPIRED else "revoked")
    if row.value is None:
        return "FAILURE", NotStored(row.note)
    return "SUCCESS", values.unpack(payloads.decode_value(row.value))


def _rebuild(failure: failures.Failure) -> Exception:
    """The exception, from its class's path and its message. No module is imported for it."""
    parts = failure.error.split(".")
    cut = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in sys.modules), 0)
    found: Any = sys.modules.get(".".join(parts[:cut]))
    for name in parts[cut:]:
        found = getattr(found, name, None)
    if isinstance(found, type) and issubclass(found, Exception):
        args: tuple[Any, ...] = (failure.message,) if failure.message else ()
        with suppress(Exception):  # Several arguments, or a KeyError's one, show as their repr.
            shown = ast.literal_eval(failure.message)
            if isinstance(shown, tuple) and len(shown) > 1:
                args = shown
            elif issubclass(found, KeyError):
                args = (shown,)
        with suppress(Exception):
            return found(*args)
        with suppress(Exception):  # Its constructor takes something else than it shows.
            if str(error := found.__new__(found, *args)) == failure.message:
                return error
    return Exception(str(failure))
