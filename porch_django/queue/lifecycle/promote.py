"""From delayed to due: a job whose time has come joins its lane."""

from collections import Counter

from porch_django.db.base import MAX_IDS, MAX_LANES, SCHEDULED, Dialect, listed
from porch_django.db.database import Sql

_BATCHES_PER_POLL = 4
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

    def promote(self, db: Dialect, now: int) -> int:
        moved = 0
        for _ in range(_BATCHES_PER_POLL):
            moved += (count := _promote(db, db.by_claim, _first(now)))
            if count < MAX_IDS:
                self._flooding, self._looked_until = [], 0
                return moved
        return moved + self._promote_others(db, now)

    def _promote_others(self, db: Dialect, now: int) -> int:
        """All the polls of one flood read through it once between them."""
        moved = 0
        for _ in range(_BATCHES_PER_POLL):
            others = " AND queue <> %s" * len(self._flooding)
            where = _first(now, f"not_before >= {self._looked_until:d}{others}")
            sql = f"SELECT id, queue, not_before FROM {db.by_claim} WHERE {where}"
            if rows := db.rows(sql, self._flooding):
                still = f"id IN ({listed([row[0] for row in rows])}) AND ({_came_due(now)}) IS TRUE"
                moved += _promote(db, db.by_id, still)
            if len(rows) < MAX_IDS:
                self._looked_until = now + 1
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
