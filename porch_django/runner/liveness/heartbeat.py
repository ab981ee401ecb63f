"""The thread that keeps a runner's claims alive. It does nothing else, so nothing delays it."""

import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from porch_django import conf
from porch_django.models import Heartbeat
from porch_django.models.columns import NowMs
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle.recover import CLEAN, Departure
from porch_django.runner.config import RunnerConfig
from porch_django.runner.connections.control import ControlConnection
from porch_django.runner.connections.write_lock import WriteLockBusy
from porch_django.runner.execution.pool import Pool
from porch_django.runner.liveness import takeover
from porch_django.runner.liveness.stalls import StallDetector
from porch_django.runner.liveness.takeover import Streak
from porch_django.support import clock, host, logs, stand_in_beats, thread_groups

logger = logs.SafeLogger(__name__)


def tick_seconds() -> float:
    return min(1, conf.get().lease / 10)


class HeartbeatThread:
    def __init__(
        self,
        runner_id: int,
        config: RunnerConfig,
        control: ControlConnection,
        pool: Pool,
        stalls: StallDetector,
        on_beat: Callable[[], None],
    ) -> None:
        self._id = runner_id
        self._config = config
        self._control = control
        self._pool = pool
        self._stalls = stalls
        self._on_beat = on_beat
        self._lease = conf.get().lease
        self._tick = tick_seconds()
        self._life = host.LifeLock(control.alias, host.lock_name(runner_id))
        self._woken = threading.Event()
        self._stopped = self._retiring = self._broken = False
        self._published: dict[str, Any] = {}
        self._beat_at = 0.0
        self.streak: Streak | None = None  # Replaced whole, since other threads read it.

    def start(self) -> None:
        self._life.hold()
        self._thread = thread_groups.start("porch-heartbeat", self._run)

    def is_fresh(self) -> bool:
        """Whether at most one beat has been missed, so that a new claim would be safe."""
        streak = self.streak
        return streak is not None and time.monotonic() < streak.latest + self._lease * 2 / 3

    def beat_now(self) -> None:
        self._woken.set()

    def leave_note(self, departure: Departure) -> None:
        """Tell whoever finds this process gone that it did not crash."""
        self._life.leave_note(takeover.note_of(departure))

    def stop(self, left_nothing: bool, timeout: float) -> None:
        self._retiring, self._stopped = left_nothing, True
        self._woken.set()
        self._thread.join(timeout)

    @logs.in_background()
    def _run(self) -> None:
        while not self._stopped:
            try:
                self._life.hold()
                self._beat()
                delay = self._tick
            except Exception as error:
                if isinstance(error, WriteLockBusy) and self._stalls.has_atomic_job_in_time():
                    stand_in_beats.beat(self._control.alias, self._id)
                elif not self._control.is_busy(error):
                    self._broken, self._beat_at = True, 0
                delay = self._control.failed(error, "write its heartbeat")
            if self._woken.wait(delay):
                self._woken.clear()
                self._beat_at = 0
        self._retire()
        self._control.close()

    def _beat(self) -> None:
        began, (stall, detail) = time.monotonic(), self._stalls.judge()
        kinds = {k: d.timeout and clock.to_ms(d.timeout) for k, d in registry.known().items()}
        facts = {"kinds": kinds, "stopping": self._pool.closed, "stall": stall}
        news = {name: value for name, value in facts.items() if self._published.get(name) != value}
        if began < self._beat_at and not news:
            return
        with self._control.writing() as db:
            beats = Heartbeat.objects.using(db.alias)
            if not beats.filter(pk=self._id).update(beat_at=NowMs(), stall_detail=detail, **news):
                # The first beat, or the first since another runner gave this one up for dead.
                beats.create(
                    id=self._id,
                    host=socket.gethostname()[:255],
                    pid=os.getpid(),
                    threads=self._config.threads,
                    queues=self._config.queues and sorted(self._config.queues),
                    lease_ms=clock.to_ms(self._lease),
                    started_at=NowMs(),
                    beat_at=NowMs(),
                    stall_detail=detail,
                    **facts,
                )
        if "stall" in news and stall:
            logger.error(
                "The runner has stalled. %s%s", stall.label, f": {detail!r}" if detail else "."
            )
        elif "stall" in news:
            logger.info("The runner is working again.")
        self._published = facts
        self._beat_at = began + self._lease / 3 - self._tick / 2
        self._extend_streak(began)
        self._on_beat()

    def _extend_streak(self, began: float) -> None:
        streak, now = self.streak, time.monotonic()
        if streak is None or self._broken or now - streak.latest > self._lease / 2:
            self.streak, self._broken = Streak(now, began), False
        else:
            self.streak = streak._replace(latest=began)

    def _retire(self) -> None:
        if self._retiring and self._control.before_leaving(self._delete_row):
            return
        # Whoever finds the lock free clears up. It must not be free while a job's code runs.
        if not self._pool.running():
            self.leave_note(CLEAN)
            self._life.forget()

    def _delete_row(self) -> None:
        began = time.monotonic()
        with self._control.writing() as db:
            Heartbeat.objects.using(db.alias).filter(pk=self._id).delete()
        self._life.release()
        self._extend_streak(began)
