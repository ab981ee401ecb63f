"""Deciding that another runner is gone, and freeing its jobs."""

import json
import math
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from porch_django import conf
from porch_django.db.base import Dialect
from porch_django.models import Heartbeat
from porch_django.queue.lifecycle import recover
from porch_django.queue.lifecycle.recover import CRASH, OWNER, Departure
from porch_django.runner.connections.control import ControlConnection
from porch_django.support import host, logs
from porch_django.wake import pokes

logger = logs.SafeLogger(__name__)

_LOCK_NAME = re.compile(r"[0-7][0-9a-f]{15}")
_IMPATIENT_LEASES = 10
_WATCH_FILE = "watch.json"


def note_of(departure: Departure) -> str:
    return json.dumps({"timed_out": list(departure.timed_out)}) + "\n"


def _departure_in(note: str) -> Departure:
    try:
        return Departure(False, json.loads(note.partition("\n")[0])["timed_out"])
    except (KeyError, TypeError, ValueError):
        return CRASH


def _free_jobs(db: Dialect, runner_id: int, departure: Departure, why: str) -> bool:
    """Says whether all of them are free now."""
    ids = recover.claimed_by(db, runner_id)
    if released := recover.release(db, runner_id, ids, departure):
        logger.warning("Took over from runner %016x, which %s. Jobs: %d.", runner_id, why, released)
        pokes.send_on_commit(db.connection)
    return released == len(ids)


class Reaper:
    """Takes over at once from runners that this host's kernel says are dead."""

    def __init__(self, control: ControlConnection) -> None:
        self._control = control
        self._emptied: set[Path] = set()

    def reap(self) -> None:
        dead = host.dead_locks(self._control.alias)
        self._emptied &= dead.keys()
        for path, note in dead.items():
            if not _LOCK_NAME.fullmatch(path.stem):
                continue
            runner_id = int(path.stem, 16)
            with self._control.writing() as db:
                if not _free_jobs(db, runner_id, _departure_in(note), "has ended"):
                    continue
                Heartbeat.objects.using(db.alias).filter(pk=runner_id).delete()
            # The proof is kept for one more pass: the server may yet commit a claim of the dead.
            if path in self._emptied:
                with suppress(OSError):
                    path.unlink()
            self._emptied.add(path)


class Streak(NamedTuple):
    """A runner's own beats since the last error or long gap. On this host's monotonic clock."""

    first: float  # When the first had been written.
    latest: float  # When the writing of the latest began.


class _Sighting(NamedTuple):
    beat_at: int | None  # None for a runner that has claims and no row.
    expires: float  # On this host's monotonic clock.


class LeaseWatcher:
    """Takes over from a heartbeat that stood still for a whole lease while this one's went on.

    The age of a heartbeat proves nothing: after an outage, every live runner's is old.
    """

    def __init__(self, runner_id: int, control: ControlConnection, *, patient: bool) -> None:
        self._id = runner_id
        self._control = control
        self._patient = patient
        self._lease = conf.get().lease
        self._seen: dict[int, _Sighting] = {}
        self._own_beat = 0.0
        self._streak: Streak | None = None
        self._observe_at = 0.0

    def load(self) -> None:
        """Go on from the last runner to end on this host. A recycled one may never last a lease."""
        with suppress(OSError, TypeError, ValueError):
            if folder := host.run_dir(self._control.alias):
                own_beat, seen = json.loads((folder / _WATCH_FILE).read_text())
                if own_beat <= time.monotonic():  # Otherwise it is from before a reboot.
                    self._seen = {pk: _Sighting(*sighting) for pk, sighting in seen}
                    self._own_beat = own_beat

    def save(self) -> None:
        if self._seen and (folder := host.run_dir(self._control.alias)):
            with suppress(OSError):
                (folder / _WATCH_FILE).write_text(
                    json.dumps([self._own_beat, [*self._seen.items()]])
                )

    def follow(self, streak: Streak) -> None:
        """Learn of this runner's own beats. What broke their streak may have hit the others too."""
        if streak == self._streak:
            return
        if self._streak:
            unbroken = streak.first == self._streak.first
        else:  # Any watch so far is that of the runner before this one.
            unbroken = streak.first - self._own_beat <= self._lease / 2
        if not unbroken:
            self._seen.clear()
        self._streak, self._own_beat, self._observe_at = streak, streak.latest, 0

    def wants_beat(self) -> bool:
        """Whether a watch has run out, but for proof that the database still takes writes."""
        now = time.monotonic()
        return any(self._own_beat < seen.expires <= now for seen in self._seen.values())

    def observe(self) -> None:
        if time.monotonic() < self._observe_at:
            return
        with self._control.reading() as db:
            rows = db.rows(
                f"SELECT id, beat_at, lease_ms, {db.clock()} - beat_at FROM wf_runners UNION ALL "
                f"SELECT {OWNER}, NULL, 0, {db.clock()} - MAX(COALESCE(started_at, 0)) "
                f"FROM {db.by_claim} WHERE state = 'running' GROUP BY {OWNER}"
            )
        now, others = time.monotonic(), [row for row in rows if row[0] != self._id]
        # A runner's own row, where it has one, wins over what its claims say.
        peers = {row[0]: row for row in sorted(others, key=lambda row: row[1] is not None)}
        self._seen = {pk: seen for pk, seen in self._seen.items() if pk in peers}
        for runner_id, beat_at, lease_ms, age_ms in peers.values():
            lease, seen = max(self._lease, lease_ms / 1000), self._seen.get(runner_id)
            if seen is None or seen.beat_at != beat_at:
                seen = self._seen[runner_id] = _Sighting(beat_at, now + lease)
            ancient = not self._patient and age_ms / 1000 > _IMPATIENT_LEASES * lease
            if self._own_beat >= seen.expires or ancient:
                self._take_over(runner_id, beat_at)
        any_working = any(row[1] is None for row in others)
        self._observe_at = now + (self._lease / (15 if any_working else 6) if peers else math.inf)

    def _take_over(self, runner_id: int, beat_at: int | None) -> None:
        with self._control.writing() as db, db.writing(impatient=True):
            beats = Heartbeat.objects.using(db.alias).filter(pk=runner_id)
            # Under the row's lock, so a beat either came before and is seen, or comes after.
            if beats.select_for_update().values_list("beat_at", flat=True).first() == beat_at:
                _free_jobs(db, runner_id, CRASH, "has shown no heartbeat for a whole lease")
                beats.delete()
