"""The thread that keeps a runner's claims alive, whatever its jobs and its actor are doing."""

import os
import socket
import threading
import time
from typing import Any

from porch_django import clock, conf, host, logs
from porch_django.models import Heartbeat, Job
from porch_django.models.columns import NowMs
from porch_django.queue import limits, pruning, registry
from porch_django.queue.control import Run
from porch_django.queue.rollups import Tally
from porch_django.queue.transitions.recover import Departure
from porch_django.runner import takeover
from porch_django.runner.links import Link
from porch_django.runner.plan import Plan
from porch_django.runner.pool import Pool

logger = logs.Guarded(__name__)

_ROLLUP_SECONDS = 5
_PRUNE_SECONDS = 300
_RETIRING_TRIES = 50
_OVERDUE = object()


class Pulse:
    def __init__(self, runner_id: int, plan: Plan, link: Link, pool: Pool, tally: Tally) -> None:
        self._id = runner_id
        self._plan = plan
        self._link = link
        self._pool = pool
        self._tally = tally
        self._lease = conf.get().lease
        self._tick = min(1, self._lease / 10)
        self._life = host.LifeLock(link.alias, takeover.lock_name(runner_id))
        self._reaper = takeover.Reaper(link)
        self._watch = takeover.Watch(runner_id, link, patient=not plan.once)
        self._thread = threading.Thread(target=self._run, name="porch-heartbeat", daemon=True)
        self._stopped = threading.Event()
        self._retiring = False
        self._published: dict[str, Any] = {}
        self._reported: dict[Run, object] = {}
        self._beat_at = self._prune_at = 0.0
        self._rollup_at = time.monotonic() + _ROLLUP_SECONDS
        self.ready = threading.Event()

    def start(self) -> None:
        self._life.hold()
        self._thread.start()

    def leave_note(self, departure: Departure) -> None:
        self._life.leave_note(takeover.note_of(departure))

    def stop(self, left_nothing: bool, timeout: float) -> None:
        self._retiring = left_nothing
        self._stopped.set()
        self._thread.join(timeout)

    @logs.impatiently()
    def _run(self) -> None:
        self._watch.take_up()
        delay = 0.0
        while not self._stopped.wait(delay):
            try:
                delay = self._step()
            except Exception as error:
                if not self._link.is_busy(error):
                    self._watch.start_over()
                    self._beat_at = 0
                delay = self._link.failed(error)
        self._retire()
        self._link.close()

    def _step(self) -> float:
        self._life.hold()
        now = time.monotonic()
        self._beat(now)
        self._reaper.reap()
        self._watch.observe()
        self._follow_runs()
        if self._tally and now >= self._rollup_at:
            with self._link.writing() as db:
                self._tally.write(db)
            self._rollup_at = now + _ROLLUP_SECONDS
        if now >= self._prune_at:
            with self._link.writing() as db:
                if pruning.prune(db):
                    self.ready.set()
                    return min(self._tick, 0.05)
                limits.follow_raised_rates(db)
            self._prune_at = now + min(_PRUNE_SECONDS, conf.get().result_retention)
        self.ready.set()
        return self._tick

    def _beat(self, now: float) -> None:
        kinds = {k: d.timeout and clock.to_ms(d.timeout) for k, d in registry.known().items()}
        facts = {"kinds": kinds, "stopping": self._pool.closed}
        news = {name: value for name, value in facts.items() if self._published.get(name) != value}
        if now < self._beat_at and not news and not self._watch.wants_beat():
            return
        with self._link.writing() as db:
            beats = Heartbeat.objects.using(db.alias)
            if not beats.filter(pk=self._id).update(beat_at=NowMs(), **news):
                # The first beat, or the first since another runner gave this one up for dead.
                beats.create(
                    id=self._id,
                    host=socket.gethostname()[:255],
                    pid=os.getpid(),
                    threads=self._plan.threads,
                    queues=self._plan.queues and sorted(self._plan.queues),
                    lease_ms=clock.to_ms(self._lease),
                    started_at=NowMs(),
                    beat_at=NowMs(),
                    **facts,
                )
        self._published = facts
        self._beat_at = now + self._lease / 3 - self._tick / 2
        self._watch.beat_succeeded(now)

    def _follow_runs(self) -> None:
        """Pass cancellations in to the jobs that have been running a while, and progress out."""
        began_by = time.monotonic() - self._tick / 2
        runs = [run for run in self._pool.runs() if run.began < began_by]
        self._reported = {run: self._reported.get(run) for run in runs}
        if not runs:
            return
        with self._link.reading() as db:
            jobs = Job.objects.using(db.alias).filter(pk__in=[run.claim.id for run in runs])
            cancelled = {row[:2]: row[2] for row in jobs.values_list("pk", "claim", "cancelled")}
        for run in runs:
            key = run.claim.id, run.claim.token
            run.lost = key not in cancelled
            if run.committed:
                self._watch_callbacks(run)
            elif run.lost or cancelled[key]:
                run.cancel()
            elif (progress := run.progress) and progress != self._reported[run]:
                with self._link.writing() as db:
                    values = {"progress_done": progress[0], "progress_total": progress[1]}
                    mine = f"id = {key[0]:d} AND claim = {key[1]:d}"
                    with db.writing():
                        db.update(db.lock_ids(db.by_id, mine), values)
                self._reported[run] = progress

    def _watch_callbacks(self, run: Run) -> None:
        """With its row gone, nothing else can show that a job still keeps a thread."""
        overdue = time.monotonic() - run.began > conf.get().stuck_after
        if overdue and self._reported[run] is not _OVERDUE:
            self._reported[run] = _OVERDUE
            logger.warning("%s committed, but a callback or receiver has not returned.", run.claim)

    def _retire(self) -> None:
        for _ in range(_RETIRING_TRIES if self._retiring else 0):
            try:
                began = time.monotonic()
                with self._link.writing() as db:
                    if self._tally:
                        self._tally.write(db)
                    Heartbeat.objects.using(db.alias).filter(pk=self._id).delete()
                self._life.release()
                self._watch.beat_succeeded(began)
                self._watch.pass_on()
                return
            except Exception as error:
                # The connection may only have been dropped while idle, which is worth one more try.
                if not self._link.is_busy(error) and self._link.failed(error):
                    break
        # Whoever finds the lock free clears up. It must not be free while a job's code runs.
        if not self._pool.runs():
            self.leave_note(Departure(crashed=False))
            self._life.forget()
