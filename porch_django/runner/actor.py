"""The loop that owns a runner's claims. Other threads only leave it messages."""

import threading
import time
from contextlib import suppress
from dataclasses import replace

from django.db import DatabaseError

from porch_django import conf
from porch_django.queue import limits, schedules
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.dialects.base import Dialect
from porch_django.queue.dispatch import Dispatcher, Room
from porch_django.queue.rollups import Tally
from porch_django.queue.transitions import finish, recover
from porch_django.queue.transitions.recover import Departure
from porch_django.runner.inbox import Inbox
from porch_django.runner.links import Link
from porch_django.runner.plan import Plan
from porch_django.runner.pool import Pool
from porch_django.runner.quarantine import Quarantine
from porch_django.runner.timer import Timer
from porch_django.wake import pokes
from porch_django.wake.throttle import FOLLOW_UP_SECONDS

# While claimed jobs wait for a thread, finished ones pile up this long and are written together.
_BUSY_STEP_SECONDS = 0.05
# For a worker to take the GIL and start a lone job.
_HEAD_START_SECONDS = 0.003
_HAND_BACK_SECONDS = 1
_LEAVING_TRIES = 50
_CLEAN = Departure(crashed=False)


class Actor:
    def __init__(self, runner_id: int, plan: Plan, link: Link, pool: Pool, tally: Tally) -> None:
        self._id = runner_id
        self._plan = plan
        self._link = link
        self._pool = pool
        self._tally = tally
        self._dispatcher = Dispatcher(runner_id, plan.queues, link.turn.set_aside)
        self._ticker = schedules.Ticker()
        self._quarantine = Quarantine(pool)
        self._timer = Timer(self._ring)
        self._woken = threading.Event()
        self._departure: Departure | None = None
        self._inbox = Inbox()
        self._look_at = 0.0  # So the first step looks: the poke at boot.
        self._barren_wait = 0.0
        self._doubt_until = 0.0
        self._held: set[Claim] = set()
        self._unrecorded: list[Outcome] = []
        self.finished = 0
        self.failed = 0

    # Messages, from any thread

    def wake(self) -> None:
        self._woken.set()

    def poke(self, tip: str = "") -> None:
        self._inbox.hear(tip)
        if not self._pool.ready:  # Otherwise a step is at most a moment away.
            self.wake()

    def abandon(self, departure: Departure) -> None:
        self._departure = departure
        self.wake()

    def _ring(self) -> None:
        self._look_at = 0
        self.wake()

    # The loop

    def run(self) -> bool:
        """Work until stopped, and say whether every claim was ended."""
        try:
            while not self._departure and not self._is_done():
                self._woken.clear()
                try:
                    with self._link.writing() as db:
                        delay = self._step(db)
                except Exception as error:
                    self._back_off(error)
                else:
                    self._woken.wait(delay)
            return self._leave()
        finally:
            self._timer.cancel()
            self._link.close()

    def _is_done(self) -> bool:
        return self._pool.closed and not self._held and not self._unrecorded

    def _back_off(self, error: Exception) -> None:
        # A claim may have committed although its answer never came, or may be about to.
        self._doubt_until = time.monotonic() + conf.get().lease
        self._look_at = 0
        until = time.monotonic() + self._link.failed(error)
        while not self._departure and (left := until - time.monotonic()) > 0:
            self._woken.wait(left)
            self._woken.clear()
            self._collect()
            if self._is_done():
                return

    def _step(self, db: Dialect) -> float:
        """Do what there is to do, and return the longest wait until the next step."""
        self._collect()
        self._record(db)
        if self._pool.closed:
            return 0 if self._is_done() else _BUSY_STEP_SECONDS
        self._quarantine.advance(db)
        room = self._room()
        if time.monotonic() >= self._look_at:
            self._look(db)
        elif room and self._dispatcher.follow(self._inbox.take_tip()):
            self._claim(db, replace(room, jobs=1))
            return _HEAD_START_SECONDS  # The look is still owed.
        elif room and self._inbox:
            self._look(db)
        if room and self._dispatcher.has_lanes:
            self._claim(db, room)
            # With a backlog at hand, claiming again at once would only make the batches small.
            return _BUSY_STEP_SECONDS if len(self._pool.ready) > self._plan.threads else 0
        if not self._held and self._has_had_enough():
            self._pool.close()
            return 0
        if self._pool.ready or self._quarantine:
            return _BUSY_STEP_SECONDS
        if room and self._inbox:  # A poke that came while a job was ready woke nobody.
            return 0
        look_at = min(self._look_at, self._inbox.follow_up_at()) if room else self._look_at
        return max(look_at - time.monotonic(), 0)

    def _has_had_enough(self) -> bool:
        nothing_due = not (self._inbox or self._dispatcher.has_lanes or self._barren_wait)
        nothing_due &= time.monotonic() < self._look_at
        return self.finished == self._plan.max_jobs or (self._plan.once and nothing_due)

    def _room(self) -> Room:
        jobs = 0 if self._quarantine else self._plan.budget - len(self._held)
        if self._plan.max_jobs:
            jobs = min(jobs, self._plan.max_jobs - self.finished - len(self._held))
        return self._pool.room(jobs)

    def _collect(self) -> None:
        outcomes = [*self._pool.collect(), *self._quarantine.collect()]
        self._held.difference_update([outcome.claim for outcome in outcomes])
        self._unrecorded += outcomes
        self._tally.add(outcomes)
        endings = [outcome.ending for outcome in outcomes]
        self.finished += len(endings) - endings.count(Ending.UNSTARTED)
        self.failed += endings.count(Ending.FAILED)

    def _record(self, db: Dialect) -> None:
        if not self._unrecorded:
            return
        freed = {outcome.claim.limit_id for outcome in self._unrecorded} - {0}
        returned = any(outcome.ending.may_return for outcome in self._unrecorded)
        if turns := [turn for outcome in self._unrecorded if (turn := outcome.claim.unused_turn)]:
            with suppress(DatabaseError):  # A frozen runner may have the limit locked.
                limits.return_turns(db, turns)
        finish.record(db, self._unrecorded)
        if freed:
            self._inbox.ask_for_look()
            with suppress(DatabaseError):  # The limit's routine review makes up for it.
                limits.slots_freed(db, freed)
        if returned:
            self._look_at = 0  # To set the timer, even with every thread busy.
            pokes.send(db.alias)

    def _look(self, db: Dialect) -> None:
        self._inbox.begin_look()
        self._look_at = time.monotonic() + (conf.get().poll_interval or db.poll_interval)
        if time.monotonic() < self._doubt_until:
            self._release(db, _CLEAN, keep={claim.id for claim in self._held})
        now, next_due = self._dispatcher.look(db)
        next_tick = self._ticker.fire(db, now)
        self._timer.arm(min(filter(None, (next_due, next_tick)), default=None), now)
        if not self._dispatcher.has_lanes:
            self._barren_wait = 0

    def _claim(self, db: Dialect, room: Room) -> None:
        claims = self._dispatcher.claim(db, room)
        # Well inside a lease, so that a runner that was frozen starts nothing that it has lost.
        start_by = time.monotonic() + min(_HAND_BACK_SECONDS, conf.get().lease / 2)
        for claim in claims:
            if claim.start_by > start_by:
                claim.start_by = start_by
        self._held.update(claims)
        self._woken.clear()  # The next step comes soon, and is better spent on these.
        self._pool.submit(self._quarantine.sift(claims))
        if not self._dispatcher.has_lanes:
            # Make sure that nothing is left. If all that is left is locked, ask ever less often.
            self._barren_wait = 0 if self._dispatcher.moved else self._barren_wait * 2 or 0.005
            self._barren_wait = min(self._barren_wait, 1)
            # Asking at once would chase a busy producer job by job, but a limit's timer can't wait.
            pressing = self._plan.once or self._dispatcher.met_limit
            wait = self._barren_wait or (0 if pressing else FOLLOW_UP_SECONDS)
            self._look_at = min(self._look_at, time.monotonic() + wait)
        elif self._dispatcher.held_back:
            self._look_at = min(self._look_at, time.monotonic() + FOLLOW_UP_SECONDS)

    def _release(self, db: Dialect, departure: Departure, keep: set[int]) -> bool:
        """End this runner's claims but for `keep`, and say whether all of them were."""
        ids = [job_id for job_id in recover.claimed_by(db, self._id) if job_id not in keep]
        released = recover.release(db, self._id, ids, departure)
        if released:
            pokes.send(db.alias)
        return released == len(ids)

    def _leave(self) -> bool:
        for _ in range(_LEAVING_TRIES):
            try:
                with self._link.writing() as db:
                    self._collect()
                    self._record(db)
                    return self._release(db, self._departure or _CLEAN, keep=set())
            except Exception as error:
                if self._link.failed(error) > _BUSY_STEP_SECONDS:
                    break
        return False
