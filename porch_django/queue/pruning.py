"""Deleting the records that have had their time. Never a job."""

from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from porch_django import conf
from porch_django.db.base import MAX_IDS, Dialect
from porch_django.models import Batch, BatchCount, Job, KeptResult, Limit, Rollup, Step
from porch_django.queue import rollups
from porch_django.support import clock


def prune(db: Dialect, now: int) -> bool:
    """Delete a few rows from each table, and say whether more may remain."""
    retention_ms = clock.to_ms(conf.get().result_retention)
    expired: list[QuerySet[Any]] = [
        KeptResult.objects.filter(finished_at__lt=now - retention_ms),
        Rollup.objects.filter(minute__lt=now - rollups.KEPT_MS),
        Limit.objects.filter(review_at=None, next_start__lt=now),
        # Left by a job that plain SQL deleted.
        Step.objects.filter(
            ~Exists(Job.objects.filter(pk=OuterRef("job_id"))), stored_at__lt=now - retention_ms
        ),
    ]
    more = _prune_batches(db, now - retention_ms)
    for rows in (rows.using(db.alias) for rows in expired):
        if ids := list(rows.values_list("pk", flat=True)[:MAX_IDS]):
            with db.writing(impatient=True):
                free = rows.filter(pk__in=ids).select_for_update(skip_locked=True)
                deleted, _ = rows.filter(pk__in=list(free.values_list("pk", flat=True))).delete()
            more |= deleted == MAX_IDS
    return more


def _prune_batches(db: Dialect, cutoff: int) -> bool:
    """Those that ended before `cutoff`, and that no job belongs to, follows or waits for."""
    ties = [{"batch_id": OuterRef("pk")}, *({"pk": OuterRef(name)} for name in Batch.JOB_FIELDS)]
    unused = [~Exists(Job.objects.filter(**tie)) for tie in ties]
    batches = Batch.objects.using(db.alias)
    old = batches.filter(*unused, ended_at__lt=cutoff)
    if not (ids := list(old.values_list("pk", flat=True)[:MAX_IDS])):
        return False
    with db.writing(impatient=True):
        free = batches.filter(pk__in=ids, ended_at__lt=cutoff).select_for_update(skip_locked=True)
        ids = list(free.values_list("pk", flat=True))
        BatchCount.objects.using(db.alias).filter(batch_id__in=ids).delete()
        batches.filter(pk__in=ids).delete()
    return len(ids) == MAX_IDS
