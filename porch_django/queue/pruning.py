"""Deleting the records that have had their time. Never a job."""

from typing import Any

from django.db.models import QuerySet

from porch_django import conf
from porch_django.db.base import MAX_IDS, Dialect
from porch_django.models import KeptResult, Limit, Rollup
from porch_django.queue import rollups
from porch_django.support import clock


def prune(db: Dialect, now: int) -> bool:
    """Delete one small batch from each table, and say whether more may remain."""
    retention_ms = clock.to_ms(conf.get().result_retention)
    expired: list[QuerySet[Any]] = [
        KeptResult.objects.filter(finished_at__lt=now - retention_ms),
        Rollup.objects.filter(minute__lt=now - rollups.KEPT_MS),
        Limit.objects.filter(review_at=None, next_start__lt=now),
    ]
    more = False
    for rows in (rows.using(db.alias) for rows in expired):
        if ids := list(rows.values_list("pk", flat=True)[:MAX_IDS]):
            with db.writing(impatient=True):
                free = rows.filter(pk__in=ids).select_for_update(skip_locked=True)
                deleted, _ = rows.filter(pk__in=list(free.values_list("pk", flat=True))).delete()
            more |= deleted == MAX_IDS
    return more
