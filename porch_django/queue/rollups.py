"""Counting runs by kind and minute."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from django.db import IntegrityError
from django.db.models import F
from django.db.models.functions import Greatest

from porch_django.db.base import Dialect
from porch_django.models import Rollup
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
        minute, rollups = db.now() // MINUTE_MS * MINUTE_MS, Rollup.objects.using(db.alias)
        if not self._unwritten:
            with self._lock:
                self._unwritten, self._counts = self._counts, {}
        for kind, counts in list(islice(self._unwritten.items(), _KINDS_AT_ONCE)):
            changes = {
                "succeeded": F("succeeded") + counts.succeeded,
                "failed": F("failed") + counts.failed,
                "total_seconds": F("total_seconds") + counts.total_seconds,
                "longest_seconds": Greatest("longest_seconds", float(counts.longest_seconds)),
            }
            row = rollups.filter(minute=minute, kind=kind)
            if not row.update(**changes):
                with suppress(IntegrityError):
                    rollups.create(minute=minute, kind=kind)
                row.update(**changes)
            del self._unwritten[kind]
        return bool(self._unwritten)
