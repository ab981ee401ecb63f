"""Kept results: writing them as jobs end, and reading them back."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.utils.encoding import force_str

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.db.results import COPIED, REPLACED, Returned, insert_successes
from porch_django.models import Heartbeat, Job, KeptResult
from porch_django.models.columns import NowMs
from porch_django.queue import failures, scopes
from porch_django.queue.claims import Outcome
from porch_django.queue.codec import payloads
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle.enqueue import JobRef, new_result_id
from porch_django.queue.result_state import Result

_TOKEN = re.compile(r"[A-Za-z0-9_-]{1,32}")


def of(job: Job, status: str, value: str | None = None, note: str | None = None) -> KeptResult:
    return KeptResult(
        result_id=job.result_id or new_result_id(),
        status=status,
        value=value,
        note=note,
        # Not `job.payload`, which is deferred: loading it would ask a replica.
        payload=force_str(dialects.current().job_row(job.pk).payload, errors="replace"),
        finished_at=NowMs(),
        **{name: getattr(job, name) for name in COPIED},
    )


def keep(db: Dialect, kept: Sequence[KeptResult]) -> None:
    """A job that failed for good and was retried replaces its earlier result."""
    db.upsert(KeptResult, kept, key="result_id", changed=REPLACED)


def keep_successes(db: Dialect, outcomes: Sequence[Outcome]) -> None:
    """They share a token. The queries don't grow with their number."""
    returns = [
        Returned(o.claim.id, o.claim.result_id or new_result_id(), o.value, o.note)
        for o in outcomes
    ]
    insert_successes(db, outcomes[0].claim.token, returns)


def read_id(given: object) -> str | None:
    """A result id as it is stored, from a JobRef, a UUID or any text of one. Otherwise None."""
    if isinstance(given, JobRef):
        return given.result_id
    if not isinstance(given, str | UUID):
        return None
    text = str(given).strip()
    with suppress(ValueError):  # A UUIDField or a URL adds dashes.
        return UUID(text).hex
    return text if _TOKEN.fullmatch(text) else None


def row_of(given: object) -> Job | KeptResult | None:
    """The job while it has a row, and after that what was kept of it."""
    if (result_id := read_id(given)) is None:
        return None
    # In this order: the result is written in the transaction that deletes the job.
    alias = dialects.alias()
    job = next(iter(Job.objects.using(alias).filter(result_id=result_id)), None)
    row = job or KeptResult.objects.using(alias).filter(result_id=result_id).first()
    return row if row and scopes.reaches(row.meta) else None


def progress_of(job: Job) -> tuple[int, int | None] | None:
    runners = Heartbeat.objects.using(dialects.alias()).only("progress")
    runner = runners.filter(pk=job.runner_id).first() if job.runner_id else None
    return runner.progress_of(job) if runner else None


def result(result_id: JobRef | UUID | str | None) -> Result | None:
    """How a job that keeps its result stands, or None if it is unknown or was pruned."""
    if not isinstance(result_id, JobRef | UUID | str | None):
        raise TypeError(f"result() takes a JobRef or its result_id, not {result_id!r}.")
    row = row_of(result_id)
    if row is None:
        return None
    errors = tuple(failures.load(row.errors))
    status: Any = row.state if isinstance(row, Job) else row.status
    if isinstance(row, Job):
        return Result(status, None, errors, progress=progress_of(row))
    if row.value is None:
        return Result(status, None, errors, row.note)
    definition = registry.get(row.kind)
    hint = definition.parameters.returns if definition else None
    try:
        value = payloads.restore(payloads.decode_value(row.value), hint, "The return value")
    except ValueError as error:
        return Result(status, None, errors, str(error))
    return Result(status, value, errors)
