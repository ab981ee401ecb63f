"""Between running jobs and their rows: cancellations go in, and progress comes out."""

import time

from porch_django import conf
from porch_django.models import Job
from porch_django.queue.attempts import Attempt
from porch_django.runner.connections.control import ControlConnection
from porch_django.runner.execution.pool import Pool
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_OVERDUE = object()


class Relay:
    def __init__(self, control: ControlConnection, pool: Pool, interval: float) -> None:
        self._control = control
        self._pool = pool
        self._interval = interval
        self._reported: dict[Attempt, object] = {}

    def exchange(self) -> None:
        """A job that has only just begun is left out, so short jobs cost no query."""
        began_by = time.monotonic() - self._interval / 2
        attempts = [attempt for attempt in self._pool.running() if attempt.began < began_by]
        self._reported = {attempt: self._reported.get(attempt) for attempt in attempts}
        if not attempts:
            return
        with self._control.reading() as db:
            jobs = Job.objects.using(db.alias).filter(pk__in=[a.claim.id for a in attempts])
            cancelled = {row[:2]: row[2] for row in jobs.values_list("pk", "claim", "cancelled")}
        for attempt in attempts:
            key = attempt.claim.id, attempt.claim.token
            attempt.lost = key not in cancelled
            if attempt.committed:
                self._watch_callbacks(attempt)
            elif attempt.lost or cancelled[key]:
                attempt.cancel()
            elif (progress := attempt.progress) and progress != self._reported[attempt]:
                values = {"progress_done": progress[0], "progress_total": progress[1]}
                with self._control.writing() as db, db.writing():
                    mine = f"id = {key[0]:d} AND claim = {key[1]:d}"
                    db.update(db.lock_ids(db.by_id, mine), values)
                self._reported[attempt] = progress

    def _watch_callbacks(self, attempt: Attempt) -> None:
        """With its row gone, nothing else can show that a job still keeps a thread."""
        overdue = time.monotonic() - attempt.began > conf.get().stuck_after
        if overdue and self._reported[attempt] is not _OVERDUE:
            self._reported[attempt] = _OVERDUE
            logger.warning(
                "%s committed, but a callback or receiver has not returned.", attempt.claim
            )
