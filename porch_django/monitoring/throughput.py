"""What ran lately, read from the rollups."""

from dataclasses import dataclass

from django.db.models import Max, QuerySet, Sum

from porch_django.db import dialects
from porch_django.models import Rollup
from porch_django.queue.rollups import MINUTE_MS

HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS


@dataclass(slots=True)
class Period:
    start: int
    succeeded: int = 0
    failed: int = 0


@dataclass(frozen=True, slots=True)
class KindTimes:
    kind: str
    succeeded: int
    failed: int
    mean_ms: float
    longest_ms: float


def _since(start: int) -> QuerySet[Rollup]:
    return Rollup.objects.using(dialects.alias()).filter(minute__gte=start)


def periods(now: int, span_ms: int, count: int) -> list[Period]:
    """The span up to now in equal parts, oldest first. The last is still going on."""
    step = span_ms // count
    first = now // step * step - (count - 1) * step
    found = [Period(first + n * step) for n in range(count)]
    minutes = _since(first).filter(minute__lte=now).values_list("minute")
    for minute, succeeded, failed in minutes.annotate(Sum("succeeded"), Sum("failed")):
        period = found[(minute - first) // step]
        period.succeeded += succeeded
        period.failed += failed
    return found


def kinds(since: int) -> list[KindTimes]:
    """Those that took the most time come first."""
    rows = (
        _since(since)
        .values_list("kind")
        .annotate(Sum("succeeded"), Sum("failed"))
        .annotate(total=Sum("total_seconds"), longest=Max("longest_seconds"))
        .order_by("-total", "kind")
    )
    return [
        KindTimes(kind, succeeded, failed, total * 1000 / (succeeded + failed), longest * 1000)
        for kind, succeeded, failed, total, longest in rows
        if succeeded or failed
    ]
