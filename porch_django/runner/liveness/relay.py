"""Between running jobs and the database: cancellations go in, and progress comes out."""

import time
from weakref import WeakSet

from porch_django import conf
from porch_django.db.expressions import id_in
from porch_django.models import Heartbeat, Job
from porch_django.queue.attempts import Attempt
from porch_django.runner.connections.control import ControlConnection
from porch_django.runner.execution import event_loop
from porch_django.runner.execution.pool import Pool
from porch_django.support import logs

logger = logs.SafeLogger(__name__)


class Relay:
    def __init__(
        self, runner_id: int, control: ControlConnection, pool: Pool, interval: float
    ) -> None:
        self._runner_id = runner_id
        self._control = control
        self._pool = pool
        self._interval = interval
        self._progress: dict[str, object] = {}
        self._reported: WeakSet[Attempt] = WeakSet()

    def exchange(self) -> None:
        """A job that has only just begun is left out, so short jobs cost no query."""
        began_by = time.monotonic() - self._interval / 2
        attempts = [attempt for attempt in self._pool.running() if attempt.began < began_by]
        if event_loop.started and (attempts or self._pool.has_unstarted):
            event_loop.started.report_if_blocked()
        if attempts:
            self._pass_on_cancellations(attempts)
            self._store_progress(attempts)

    def _pass_on_cancellations(self, attempts: list[Attempt]) -> None:
        with self._control.reading() as db:
            jobs = Job.objects.using(db.alias).filter(id_in([a.claim.id for a in attempts]))
            cancelled = {row[:2]: row[2] for row in jobs.values_list("pk", "claim", "cancelled")}
        for attempt in attempts:
            key = attempt.claim.id, attempt.claim.token
            attempt.lost = key not in cancelled
            if attempt.committed:
                self._watch_callbacks(attempt)
            elif attempt.lost or cancelled[key]:
                attempt.cancel()

    def _store_progress(self, attempts: list[Attempt]) -> None:
        """On the runner's row. A write to a job's own could conflict with the job's transaction."""
        progress: dict[str, object] = {
            Heartbeat.progress_key(attempt.claim.id, attempt.claim.token): attempt.progress
            for attempt in attempts
            if attempt.progress
        }
        if progress and progress != self._progress:
            with self._control.writing() as db:
                Heartbeat.objects.using(db.alias).filter(pk=self._runner_id).update(
                    progress=progress
                )
            self._progress = progress

    def _watch_callbacks(self, attempt: Attempt) -> None:
        """With its row gone, nothing else can show that a job still keeps a thread."""
        overdue = time.monotonic() - attempt.began > conf.get().stuck_after
        if overdue and attempt not in self._reported:
            self._reported.add(attempt)
            logger.warning(
                "%s committed, but a callback or receiver has not returned.", attempt.claim
            )
