"""What code can ask for one job, named in any way that a column or a URL gives back."""

import reprlib
from typing import TYPE_CHECKING
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db.models import QuerySet

from porch_django.db import dialects
from porch_django.queue.lifecycle.enqueue import JobRef
from porch_django.queue.result_state import Result

if TYPE_CHECKING:
    from porch_django.models import Job

JobName = JobRef | UUID | int | str


def result(result_id: JobRef | UUID | str | None) -> Result | None:
    """How a job that keeps its result stands, or None if it is unknown or was pruned."""
    from porch_django.queue import results  # noqa: PLC0415

    return results.result(result_id)


def discard(job: JobName) -> bool:
    """Take a job out, in the caller's transaction. A running one goes when it stops."""
    from porch_django.queue.lifecycle import actions  # noqa: PLC0415

    return bool(actions.discard_or_stop(_named(job), "Code discarded it."))


def retry(job: JobName) -> bool:
    """Make a failed or waiting job due now, with its attempts reset."""
    from porch_django.queue.lifecycle import actions  # noqa: PLC0415

    return bool(actions.retry(_named(job)))


async def adiscard(job: JobName) -> bool:
    return await sync_to_async(discard)(job)


async def aretry(job: JobName) -> bool:
    return await sync_to_async(retry)(job)


def _named(job: object) -> "QuerySet[Job]":
    from porch_django.models import Job  # noqa: PLC0415
    from porch_django.queue import results, scopes  # noqa: PLC0415

    jobs = Job.objects.using(dialects.alias())
    given = job.id if isinstance(job, JobRef) else job
    if isinstance(given, UUID | int | str) and not isinstance(given, bool):
        text = str(given).strip() if not isinstance(given, int) or abs(given) < 2**63 else ""
        if text.isascii() and text.isdecimal() and len(text) < 20 and int(text) < 2**63:
            return scopes.reachable(jobs.filter(pk=int(text)))
        if len(result_id := results.read_id(text) or "") == 32:
            return scopes.reachable(jobs.filter(result_id=result_id))
    raise ValueError(f"{reprlib.repr(job)} names no job. Give a JobRef, its id or its result_id.")
