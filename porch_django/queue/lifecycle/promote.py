"""From delayed to due: a job whose time has come joins its lane."""

import time
from collections import Counter

from porch_django.db.base import MAX_IDS, MAX_LANES, SCHEDULED, Dialect, listed
from porch_django.db.database import Sql
from porch_django.support import clock

_BATCHES_PER_POLL = 4
_LOOK_BACK_MS = 1000
_REST = 10  # After a read through a flood, in times its length.
# MySQL assigns from left to right, so `due_at` has to come first.
_DUE = {
    "due_at": Sql("CASE WHEN not_before > due_at THEN not_before ELSE due_at END"),
    "not_before": 0,
}


class Promoter:
    """Goes oldest first. In a flood it also looks past the queues that flood, for the others."""

    def __init__(self) -> None:
        self._flooding: list[str] = []
        self._looked_until = 0  # Before this time, only those queues have jobs left.
        self._look_back_at = 0

    def promote(self, db: Dialect, now: int) -> int:
        moved = 0
        for _ in range(_BATCHES_PER_POLL):
            moved += (count := _promote(db, db.by_claim, _first(now)))
            if count < MAX_IDS:
                self._flooding, self._looked_until, self._look_back_at = [], 0, 0
                return moved
        return moved + self._promote_others(db, now)

    def _promote_others(self, db: Dialect, now: int) -> int:
        """Each poll goes on from the last, so that few of them read through the whole flood."""
        moved, began = 0, time.monotonic()
        if self._look_back_at and now >= self._look_back_at:
            # A job may have committed since, with a time that was already past.
            self._looked_until = self._look_back_at = 0
        for _ in range(_BATCHES_PER_POLL):
            others = " AND queue <> %s" * len(self._flooding)
            where = _first(now, f"not_before >= {self._looked_until:d}{others}")
            sql = f"SELECT id, queue, not_before FROM {db.by_claim} WHERE {where}"
            if rows := db.rows(sql, self._flooding):
                still = f"id IN ({listed([row[0] for row in rows])}) AND ({_came_due(now)}) IS TRUE"
                moved += _promote(db, db.by_id, still)
            if len(rows) < MAX_IDS:
                self._looked_until = now + 1
                rest = max(clock.to_ms((time.monotonic() - began) * _REST), _LOOK_BACK_MS)
                self._look_back_at = self._look_back_at or now + rest
                break
            self._looked_until = rows[-1][2]
            [(queue, count)] = Counter(row[1] for row in rows).most_common(1)
            if count > MAX_IDS // 10 and len(self._flooding) < MAX_LANES:
                self._flooding.append(queue)
        return moved


def _came_due(now: int) -> str:
    return f"{SCHEDULED} AND not_before <= {now:d}"


def _first(now: int, where: str = "TRUE") -> str:
    return f"{_came_due(now)} AND {where} ORDER BY not_before LIMIT {MAX_IDS}"


def _promote(db: Dialect, table: str, where: str) -> int:
    with db.writing():
        return db.update(db.lock_ids(table, where), _DUE)
