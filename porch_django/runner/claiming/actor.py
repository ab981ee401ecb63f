"""The loop that claims jobs and records how they ended. Other threads only leave it messages."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from porch_django import conf
from porch_django.db.base import Dialect
from porch_django.queue.claims import Claim, Ending
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lanes.capacity import MAX_HELD_BYTES, Capacity
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.queue.lifecycle.recover import CLEAN, Departure
from porch_django.queue.schedules.scheduler import Scheduler
from porch_django.runner.claiming.leads import Leads
from porch_django.runner.claiming.ledger import Ledger
from porch_django.runner.claiming.progress import Progress
from porch_django.runner.claiming.quarantine import Quarantine
from porch_django.runner.claiming.turns import Turns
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
_ONE_ASYNC_JOB = Capacity(jobs=1, time=0, async_jobs=1)


class Actor:
    def __init__(
        self,
        config: RunnerConfig,
        control: ControlConnection,
        pool: Pool,
        ledger: Ledger,
        progress: Progress,
        is_beating: Callable[[], bool],
    ) -> None:
        self._progress = progress
        self._is_beating = is_beating
        self._config = config
        self._control = control
        self._pool = pool
        self._ledger = ledger
        self._wakeups = Wakeups()
        self._dispatcher = Dispatcher(ledger.runner_id, config.queues, control.write_lock.released)
        self._leads = Leads(self._dispatcher.serves)
        self._turns = Turns(config)
        # A claim's last payload may go past the room that was left.
        self._most_bytes = MAX_HELD_BYTES - min(conf.get().max_payload_bytes, MAX_HELD_BYTES // 2)
        self._scheduler = Scheduler()
        self._quarantine = Quarantine(pool)
        self._departure: Departure | None = None

    # Messages, from any thread

    def wake(self) -> None:
        self._wakeups.wake()

    def poke(self, hint: str = "") -> None:
        if not self._leads.receive(hint):
            self._wakeups.note_poke()
        if not self._pool.ready:  # Otherwise a step is at most a moment away.
            self.wake()

    def abandon(self, departure: Departure) -> None:
        """Leave now, and hand back the jobs that are still running."""
        self._departure = departure
        self.wake()

    # The loop

    def run(self) -> None:
        """Work until stopped."""
        while not self._is_done():
            self._wakeups.clear()
            self._progress.step_begins()
            try:
                with self._control.writing() as db:
                    delay = self._step(db)
            except Exception as error:
                self._back_off(error)
            else:
                self._progress.step_ended(delay)
                self._wakeups.wait(delay)

    def leave(self) -> bool:
        """Write the last outcomes, hand back the rest, and say whether every claim was ended."""
        try:
            # Jobs are still in hand only if the loop has died.
            while self._pool.in_hand and not self._departure:
                self._wakeups.wait(_HAND_BACK_SECONDS)
                self._wakeups.clear()
                self._collect()
                self._control.before_leaving(self._write_outcomes)
            return self._control.before_leaving(self._end_claims)
        finally:
            self._wakeups.close()
            self._control.close()

    def _step(self, db: Dialect) -> float:
        """Record, poll and claim, and return the longest wait until the next step."""
        self._leads.announce(db.alias)
        self._record(db)
        if self._pool.closed:
            return _BUSY_STEP_SECONDS if self._ledger else 0
        self._quarantine.advance(db)
        capacity = self._capacity()
        for job in self._leads.take_due() if capacity else ():
            if not self._dispatcher.follow(job):
                self._wakeups.poll_when_free()
        if not self._wakeups.seconds_until_poll(bool(capacity)):
            self._poll(db, capacity)
        if self._dispatcher.can_claim(capacity):
            self._claim(db, capacity)
            if self._dispatcher.only_hinted and not self._dispatcher.has_lanes:
                return _HEAD_START_SECONDS
            # With a backlog at hand, claiming again at once would only make the batches small.
            return _BUSY_STEP_SECONDS if len(self._pool.ready) > self._config.threads else 0
        return self._rest(capacity)

    def _collect(self) -> None:
        if outcomes := [*self._pool.collect(), *self._quarantine.collect()]:
            self._ledger.end(outcomes)
            self._turns.note(outcomes)
            if any(outcome.ending is not Ending.UNSTARTED for outcome in outcomes):
                self._progress.got_on()

    def _record(self, db: Dialect) -> None:
        self._collect()
        if outcomes := self._ledger.record(db):
            if any(outcome.claim.limit_id for outcome in outcomes):
                self._wakeups.poll_when_free()
            if any(outcome.ending.may_return for outcome in outcomes):
                self._wakeups.poll_within(0)  # To set the timer, even with every thread busy.
                pokes.send(db.alias)

    def _capacity(self) -> Capacity:
        # Without a heartbeat, whatever this runner claimed would be taken over as it ran.
        may_claim = self._is_beating() and not self._quarantine
        jobs = self._config.budget - len(self._ledger) - self._ledger.parked if may_claim else 0
        if self._config.max_jobs:
            jobs = min(jobs, self._config.max_jobs - self._ledger.finished - len(self._ledger))
        capacity = self._pool.capacity(jobs)
        capacity.bytes = self._most_bytes - self._ledger.payload_bytes
        if limits := self._config.queue_limits:
            held = self._ledger.by_queue()
            capacity.places = {queue: limit - held[queue] for queue, limit in limits.items()}
        capacity.usage = partial(self._usage, capacity.cost)
        return capacity

    def _usage(self, cost: Callable[[Definition], int]) -> Mapping[str, float]:
        waiting = ((claim.queue, cost(claim.definition)) for claim in self._pool.ready.copy())
        return self._turns.usage(self._pool.running(), waiting)

    def _poll(self, db: Dialect, capacity: Capacity) -> None:
        self._wakeups.begin_poll(conf.get().poll_interval or db.poll_interval)
        self._leads.take_all()  # The poll finds them.
        self._ledger.release_doubtful(db)
        now, next_due = self._dispatcher.poll(db)
        next_at = min(filter(None, (next_due, self._fire_schedules(db, now))), default=None)
        self._wakeups.end_poll(next_at, now, found_work=self._dispatcher.has_lanes)
        if self._dispatcher.has_lanes and self._ledger.parked >= self._config.budget:
            self._progress.found_work()
        elif not (self._dispatcher.can_claim(capacity) or self._pool.has_unstarted):
            self._progress.got_on()

    def _fire_schedules(self, db: Dialect, now: int) -> int | None:
        try:
            return self._scheduler.fire(db, now, self._dispatcher.next_tick)
        except Exception as error:
            self._control.pass_over(error, "read the schedules")
            return None

    def _take_claims(self, db: Dialect, capacity: Capacity) -> list[Claim]:
        self._progress.found_work()
        try:
            claimed = self._dispatcher.claim(db, capacity)
        except Exception as error:
            if not self._control.is_fault(error):
                raise
            if len(queues := self._dispatcher.set_aside()) <= 1:  # Or the next tries will tell.
                self._control.pass_over(error, f"claim from {queues[0]!r}" if queues else "claim")
            self._ledger.doubt()
            return []
        claims = self._ledger.add(claimed)
        self._leads.claimed(claim.id for claim in claims)
        if self._dispatcher.held_back or len(claims) < len(claimed):
            self._progress.got_on()
        return claims

    def _claim(self, db: Dialect, capacity: Capacity) -> None:
        # Well inside a lease, so that a runner that was frozen starts nothing that it has lost.
        safe_until = time.monotonic() + conf.get().lease / 2
        dispatcher, claims = self._dispatcher, self._take_claims(db, capacity)
        self._wakeups.clear()  # The next step comes soon, and is better spent on these.
        start_by = min(time.monotonic() + _HAND_BACK_SECONDS, safe_until)
        self._pool.submit(self._quarantine.sift(claims, start_by), start_by)
        if not (
            dispatcher.only_hinted or dispatcher.can_claim(Capacity(1, places=capacity.places))
        ):
            # Polling at once would chase a busy producer job by job, but a limit can't wait.
            wait = 0 if self._config.once or dispatcher.met_limit else FOLLOW_UP_SECONDS
            self._wakeups.ran_dry(wait, contended=not dispatcher.moved)
        elif dispatcher.held_back:
            self._wakeups.poll_within(FOLLOW_UP_SECONDS)

    def _rest(self, capacity: Capacity) -> float:
        """There is nothing to claim, or no room for it."""
        self._progress.async_jobs_due = self._dispatcher.can_claim(_ONE_ASYNC_JOB)
        has_work = self._dispatcher.has_lanes or self._leads
        drained = self._config.once and self._wakeups.is_quiet() and not has_work
        if not self._ledger and (drained or self._ledger.finished == self._config.max_jobs):
            self._pool.close()
            return 0
        if self._pool.has_unstarted or self._quarantine:
            return _BUSY_STEP_SECONDS
        wait = self._wakeups.seconds_until_poll(bool(capacity))
        return min(wait, self._leads.seconds_until_due()) if capacity else wait

    def _is_done(self) -> bool:
        return bool(self._departure) or (self._pool.closed and not self._ledger)

    def _back_off(self, error: Exception) -> None:
        self._ledger.doubt()
        self._wakeups.poll_within(0)
        if self._control.lost_write_lock(error):
            self._progress.step_ended(0)
        until = time.monotonic() + self._control.failed(error, "run its loop")
        while not self._is_done() and (left := until - time.monotonic()) > 0:
            self._wakeups.wait(left)
            self._wakeups.clear()
            self._collect()

    def _write_outcomes(self) -> None:
        with self._control.writing() as db:
            self._record(db)

    def _end_claims(self) -> bool:
        with self._control.writing() as db:
            self._record(db)
            return self._ledger.release(db, self._departure or CLEAN)
