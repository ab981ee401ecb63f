"""A task's row, and that row as Celery's state."""

import ast
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.crypto import constant_time_compare

from porch_django.celery import sending, values
from porch_django.celery.exceptions import Retry, TaskRevokedError
from porch_django.db import dialects
from porch_django.models import Job, State
from porch_django.queue import failures, middleware, results, scopes
from porch_django.queue.attempts import current_attempt
from porch_django.queue.codec import marks, payloads
from porch_django.queue.lifecycle import actions, finish
from porch_django.queue.result_state import NotStored
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

# Keys of a job's meta. Stored rows depend on them.
_STATE, _DEADLINE = "celery_state", "celery_expires"


def revoke(given: object, terminate: bool) -> None:
    try:
        uuid = UUID(str(given))
    except ValueError:  # As in Celery, an unknown id is no error.
        return
    job_id = uuid.int % 2**63
    is_signed = constant_time_compare(sending.task_id(job_id, None), str(uuid))
    jobs = Job.objects.using(dialects.alias())
    jobs = jobs.filter(pk=job_id) if is_signed else jobs.filter(result_id=uuid.hex)
    jobs = scopes.reachable(jobs)
    # Only a running job's row outlasts its discard.
    if actions.discard_or_stop(jobs, "Code revoked it.") and terminate and jobs.exists():
        logger.warning("The task %s can't be terminated, so it was asked to stop.", uuid)


def check_may_wait(sent_in_transaction: bool, *, in_a_job: bool) -> None:
    if current_attempt.get(None) and not in_a_job:
        raise RuntimeError("Never call result.get() within a task: it may wait for its own thread.")
    if sent_in_transaction and dialects.current().connection.in_atomic_block:
        raise RuntimeError(
            "No runner sees this task until your transaction commits, so get() would never return. "
            "Call it after the commit. In a test, call drain() first, or set task_always_eager."
        )


def _claimed() -> QuerySet[Job]:
    claim = current_attempt.get().claim
    return Job.objects.using(dialects.alias()).filter(pk=claim.id, claim=claim.token)


def replace_arguments(arguments: Mapping[str, Any]) -> None:
    sensitive = current_attempt.get().claim.definition.sensitive_names
    _claimed().update(payload=marks.add(payloads.encode(arguments), sensitive))


def expire_retry(wait: float) -> None:
    """Celery's deadline holds for retries too. The core drops it once a job has begun."""
    claim = current_attempt.get().claim
    if deadline := claim.expires_at or middleware.read_meta(claim.meta).get(_DEADLINE):
        if dialects.current().now() + wait * 1000 > deadline:
            actions.discard_or_stop(_claimed(), finish.EXPIRED)
        elif claim.expires_at:
            _add_meta(_DEADLINE, deadline)


def store_state(state: str | None, info: Any) -> None:
    _add_meta(_STATE, [current_attempt.get().claim.token, state, values.pack(info)])


def _add_meta(key: str, value: Any) -> None:
    meta = {**middleware.read_meta(current_attempt.get().claim.meta), key: value}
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
