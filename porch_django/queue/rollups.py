"""Counting runs by kind, for each minute and in all."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.db import IntegrityError
from django.db.models import F, QuerySet
from django.db.models.functions import Greatest
from django.dispatch import receiver

from porch_django import signals
from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.models import Job, Rollup, RunTotal
from porch_django.queue.claims import Ending, Outcome

MINUTE_MS = 60_000
KEPT_MS = 25 * 60 * MINUTE_MS
_KINDS_AT_ONCE = 20


@dataclass(slots=True)
class _Counts:
    succeeded: int = 0
    failed: int = 0
    total_seconds: float = 0
    longest_seconds: float = 0
    in_total: bool = False  # So that a write that fails halfway adds nothing twice.


class Tally:
    """One thread counts and another writes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: dict[str, _Counts] = {}
        self._unwritten: dict[str, _Counts] = {}

    def __bool__(self) -> bool:
        return bool(self._counts or self._unwritten)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        with self._lock:
            for outcome in outcomes:
                succeeded = outcome.ending in (Ending.SUCCEEDED, Ending.COMMITTED)
                if succeeded or outcome.ending is Ending.FAILED:
                    kind = outcome.claim.definition.kind
                    counts = self._counts.get(kind) or self._counts.setdefault(kind, _Counts())
                    counts.succeeded += succeeded
                    counts.failed += not succeeded
                    counts.total_seconds += outcome.seconds
                    if outcome.seconds > counts.longest_seconds:
                        counts.longest_seconds = outcome.seconds

    def write_some(self, db: Dialect) -> bool:
        """Write a few kinds, and say whether the round has more.

        With no transaction, so that a runner that freezes here holds no row of another's.
        """
        minute = db.now() // MINUTE_MS * MINUTE_MS
        if not self._unwritten:
            with self._lock:
                self._unwritten, self._counts = self._counts, {}
        for kind, counts in list(islice(self._unwritten.items(), _KINDS_AT_ONCE)):
            sums = {
                "succeeded": F("succeeded") + counts.succeeded,
                "failed": F("failed") + counts.failed,
                "total_seconds": F("total_seconds") + counts.total_seconds,
            }
            if not counts.in_total:
                _update(RunTotal.objects.using(db.alias), {"kind": kind}, sums)
                counts.in_total = True
            longest = Greatest("longest_seconds", float(counts.longest_seconds))
            key = {"minute": minute, "kind": kind}
            _update(Rollup.objects.using(db.alias), key, {**sums, "longest_seconds": longest})
            del self._unwritten[kind]
        return bool(self._unwritten)


@receiver(signals.job_lost)
def _count_loss(*, job: Job, **_: Any) -> None:
    """A hard timeout, or the crash that fails a job, has no outcome. Nor is its time known."""
    tally = Tally()
    tally._counts[job.kind] = _Counts(failed=1)
    tally.write_some(dialects.current())


def _update(rows: QuerySet[Any], key: dict[str, Any], changes: dict[str, Any]) -> None:
    """Make the row if need be. Another runner may be doing the same."""
    row = rows.filter(**key)
    if not row.update(**changes):
        with suppress(IntegrityError):
            rows.create(**key)
        row.update(**changes)
