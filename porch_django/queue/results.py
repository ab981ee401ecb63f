"""Kept results: writing them as jobs end, and reading them back."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from django.utils.encoding import force_str

from porch_django.models import Job, KeptResult
from porch_django.models.columns import NowMs
from porch_django.queue import dialects, failures, payloads
from porch_django.queue.dialects.base import Dialect
from porch_django.queue.failures import Failure

_COPIED = ("kind", "queue", "priority", "errors", "attempts", "runner_id")
_TIMES = ("enqueued_at", "started_at")
_TOKEN = re.compile(r"[A-Za-z0-9_-]{1,32}")


@dataclass(frozen=True, slots=True)
class Result:
    status: Literal["waiting", "running", "succeeded", "failed"]
    value: Any = None
    errors: tuple[Failure, ...] = ()
    note: str | None = None  # Why a return value could not be stored.


def of(job: Job, status: str, value: str | None = None, note: str | None = None) -> KeptResult:
    return KeptResult(
        result_id=job.result_id or secrets.token_hex(16),
        status=status,
        value=value,
        note=note,
        payload=_payload_of(job),
        finished_at=NowMs(),
        **{name: getattr(job, name) for name in (*_COPIED, *_TIMES)},
    )


def _payload_of(job: Job) -> str:
    # As a claim reads it. Loading the deferred field would ask a replica, and on SQLite would
    # fail on invalid UTF-8.
    db = dialects.current()
    [(_, _, payload, *_)] = db.rows(f"SELECT {db.claim_columns} FROM wf_jobs WHERE id = {job.pk:d}")
    return force_str(payload, errors="replace")


def keep(db: Dialect, kept: Sequence[KeptResult]) -> None:
    """A job that failed for good and was retried replaces its earlier result."""
    changed = ("status", "value", "note", "finished_at", *_COPIED, *_TIMES)
    db.upsert(KeptResult, kept, key="result_id", changed=changed)


def row_of(result_id: object) -> Job | KeptResult | None:
    """The job while it has a row, and after that what was kept of it."""
    if not isinstance(result_id, str) or not _TOKEN.fullmatch(result_id := result_id.strip()):
        return None
    # In this order: the result is written in the transaction that deletes the job.
    alias = dialects.alias()
    job = next(iter(Job.objects.using(alias).filter(result_id=result_id)), None)
    return job or KeptResult.objects.using(alias).filter(result_id=result_id).first()


def result(result_id: str | None) -> Result | None:
    """How a job that keeps its result stands, or None if it is unknown or was pruned."""
    if not isinstance(result_id, str | None):
        raise TypeError(f"result() takes a JobRef's result_id, which is text, not {result_id!r}.")
    row = row_of(result_id)
    if row is None:
        return None
    errors = tuple(failures.load(row.errors))
    status: Any = row.state if isinstance(row, Job) else row.status
    if isinstance(row, Job) or row.value is None:
        return Result(status, None, errors, getattr(row, "note", None))
    return Result(status, payloads.decode_value(row.value), errors)
