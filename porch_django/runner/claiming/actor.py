"""The loop that claims jobs and records how they ended. Other threads only leave it messages."""

import time
from dataclasses import replace

from porch_django import conf
from porch_django.db.base import Dialect
from porch_django.queue.lifecycle import finish
from porch_django.queue.lifecycle.claim import Capacity, Dispatcher
from porch_django.queue.lifecycle.recover import CLEAN, Departure
from porch_django.queue.schedules.scheduler import Scheduler
from porch_django.runner.claiming.ledger import Ledger
from porch_django.runner.claiming.quarantine import Quarantine
from porch_django.runner.claiming.wakeups import Wakeups
from porch_django.runner.config import RunnerConfig
from porch_django.runner.connections.control import ControlConnection
from porch_django.runner.execution.pool import Pool
from porch_django.wake import pokes
from porch_django.wake.throttle import FOLLOW_UP_SECONDS

# While claimed jobs wait for a thread, finished ones pile up this long and are written together.
_BUSY_STEP_SECONDS = 0.05
# For a worker to take the GIL and start a lone job.
_HEAD_START_SECONDS = 0.003
_HAND_BACK_SECONDS = 1
_LEAVING_TRIES = 50


class Actor:
    def __init__(
        self, config: RunnerConfig, control: ControlConnection, pool: Pool, ledger: Ledger
    ) -> None:
        self._config = config
        self._control = control
        self._pool = pool
        self._ledger = ledger
        self._wakeups = Wakeups()
        self._dispatcher = Dispatcher(ledger.runner_id, config.queues, control.write_lock.released)
        self._scheduler = Scheduler()
        self._quarantine = Quarantine(pool)
        self._departure: Departure | None = None

    # Messages, from any thread

    def wake(self) -> None:
        self._wakeups.wake()

    def poke(self, hint: str = "") -> None:
        self._wakeups.note_poke(hint)
        if not self._pool.ready:  # Otherwise a step is at most a moment away.
            self.wake()

    def abandon(self, departure: Departure) -> None:
        """Leave now, and hand back the jobs that are still running."""
        self._departure = departure
        self.wake()

    # The loop

    def run(self) -> bool:
        """Work until stopped, and say whether every claim was ended."""
        try:
            while not self._is_done():
                self._wakeups.clear()
                try:
                    with self._control.writing() as db:
                        delay = self._step(db)
                except Exception as error:
                    self._back_off(error)
                else:
                    self._wakeups.wait(delay)
            return self._leave()
        finally:
            self._wakeups.close()
            self._control.close()

    def _step(self, db: Dialect) -> float:
        """Record, poll and claim, and return the longest wait until the next step."""
        self._record(db)
        if self._pool.closed:
            return _BUSY_STEP_SECONDS if self._ledger else 0
        self._quarantine.advance(db)
        capacity = self._capacity()
        hinted = capacity and self._dispatcher.follow(self._wakeups.take_hint())
        if hinted and self._dispatcher.can_claim(capacity):
            self._claim(db, replace(capacity, jobs=1))
            return _HEAD_START_SECONDS  # The poll comes next.
        if not self._wakeups.seconds_until_poll(bool(capacity)):
            self._poll(db)
        if self._dispatcher.can_claim(capacity):
            self._claim(db, capacity)
            # With a backlog at hand, claiming again at once would only make the batches small.
            return _BUSY_STEP_SECONDS if len(self._pool.ready) > self._config.threads else 0
        return self._rest(capacity)

    def _collect(self) -> None:
        self._ledger.end([*self._pool.collect(), *self._quarantine.collect()])

    def _record(self, db: Dialect) -> None:
        self._collect()
        if outcomes := self._ledger.unrecorded.copy():
            finish.record(db, self._ledger.unrecorded)
            if any(outcome.claim.limit_id for outcome in outcomes):
                self._wakeups.poll_when_free()
            if any(outcome.ending.may_return for outcome in outcomes):
                self._wakeups.poll_within(0)  # To set the timer, even with every thread busy.
                pokes.send(db.alias)

    def _capacity(self) -> Capacity:
        jobs = 0 if self._quarantine else self._config.budget - len(self._ledger)
        if self._config.max_jobs:
            jobs = min(jobs, self._config.max_jobs - self._ledger.finished - len(self._ledger))
        return self._pool.capacity(jobs)

    def _poll(self, db: Dialect) -> None:
        self._wakeups.begin_poll(conf.get().poll_interval or db.poll_interval)
        self._ledger.release_doubtful(db)
        now, next_due = self._dispatcher.poll(db)
        next_tick = self._scheduler.fire(db, now)
        next_at = min(filter(None, (next_due, next_tick)), default=None)
        self._wakeups.end_poll(next_at, now, found_work=self._dispatcher.has_lanes)

    def _claim(self, db: Dialect, capacity: Capacity) -> None:
        dispatcher = self._dispatcher
        claims = dispatcher.claim(db, capacity)
        self._ledger.add(claims)
        self._wakeups.clear()  # The next step comes soon, and is better spent on these.
        # Well inside a lease, so that a runner that was frozen starts nothing that it has lost.
        start_by = time.monotonic() + min(_HAND_BACK_SECONDS, conf.get().lease / 2)
        self._pool.submit(self._quarantine.sift(claims, start_by), start_by)
        if not dispatcher.has_lanes:
            # Polling at once would chase a busy producer job by job, but a limit can't wait.
            wait = 0 if self._config.once or dispatcher.met_limit else FOLLOW_UP_SECONDS
            self._wakeups.ran_dry(wait, contended=not dispatcher.moved)
        elif dispatcher.held_back:
            self._wakeups.poll_within(FOLLOW_UP_SECONDS)

    def _rest(self, capacity: Capacity) -> float:
        """There is nothing to claim, or no room for it."""
        drained = self._config.once and self._wakeups.is_quiet() and not self._dispatcher.has_lanes
        if not self._ledger and (drained or self._ledger.finished == self._config.max_jobs):
            self._pool.close()
            return 0
        if self._pool.has_unstarted or self._quarantine:
            return _BUSY_STEP_SECONDS
        return self._wakeups.seconds_until_poll(bool(capacity))

    def _is_done(self) -> bool:
        return bool(self._departure) or (self._pool.closed and not self._ledger)

    def _back_off(self, error: Exception) -> None:
        self._ledger.doubt()
        self._wakeups.poll_within(0)
        until = time.monotonic() + self._control.failed(error)
        while not self._is_done() and (left := until - time.monotonic()) > 0:
            self._wakeups.wait(left)
            self._wakeups.clear()
            self._collect()

    def _leave(self) -> bool:
        for _ in range(_LEAVING_TRIES):
            try:
                with self._control.writing() as db:
                    self._record(db)
                    return self._ledger.release(db, self._departure or CLEAN)
            except Exception as error:
                if self._control.failed(error) > _BUSY_STEP_SECONDS:
                    break
        return False
