"""The thread that keeps a runner's claims alive, whatever its jobs and its actor are doing."""

import os
import socket
import threading
import time
from typing import Any

from porch_django import conf
from porch_django.models import Heartbeat
from porch_django.models.columns import NowMs
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle.recover import CLEAN, Departure
from porch_django.queue.rollups import Tally
from porch_django.runner.config import RunnerConfig
from porch_django.runner.connections.control import ControlConnection
from porch_django.runner.execution.pool import Pool
from porch_django.runner.liveness import takeover
from porch_django.runner.liveness.maintenance import Maintenance
from porch_django.runner.liveness.relay import Relay
from porch_django.support import clock, host, logs, thread_groups

_RETIRING_TRIES = 50
_CATCH_UP_SECONDS = 0.05


class HeartbeatThread:
    def __init__(
        self,
        runner_id: int,
        config: RunnerConfig,
        control: ControlConnection,
        pool: Pool,
        tally: Tally,
    ) -> None:
        self._id = runner_id
        self._config = config
        self._control = control
        self._pool = pool
        self._lease = conf.get().lease
        self._tick = min(1, self._lease / 10)
        self._life = host.LifeLock(control.alias, takeover.lock_name(runner_id))
        self._reaper = takeover.Reaper(control)
        self._leases = takeover.LeaseWatcher(runner_id, control, patient=not config.once)
        self._relay = Relay(runner_id, control, pool, self._tick)
        self._maintenance = Maintenance(control, tally)
        self._stopped = threading.Event()
        self._retiring = False
        self._published: dict[str, Any] = {}
        self._beat_at = 0.0
        self.ready = threading.Event()  # Set once it has beaten, and freed dead runners' jobs.

    def start(self) -> None:
        self._life.hold()
        self._thread = thread_groups.start("porch-heartbeat", self._run)

    def leave_note(self, departure: Departure) -> None:
        """Tell whoever finds this process gone that it did not crash."""
        self._life.leave_note(takeover.note_of(departure))

    def stop(self, left_nothing: bool, timeout: float) -> None:
        self._retiring = left_nothing
        self._stopped.set()
        self._thread.join(timeout)

    @logs.in_background()
    def _run(self) -> None:
        self._leases.load()
        delay = 0.0
        while not self._stopped.wait(delay):
            try:
                delay = self._step()
            except Exception as error:
                if not self._control.is_busy(error):
                    self._leases.start_over()
                    self._beat_at = 0
                delay = self._control.failed(error)
        self._retire()
        self._control.close()

    def _step(self) -> float:
        self._life.hold()
        self._beat()
        self._reaper.reap()
        self._leases.observe()
        self._relay.exchange()
        behind = self._maintenance.run_due()
        self.ready.set()
        return min(self._tick, _CATCH_UP_SECONDS) if behind else self._tick

    def _beat(self) -> None:
        now = time.monotonic()
        kinds = {k: d.timeout and clock.to_ms(d.timeout) for k, d in registry.known().items()}
        facts = {"kinds": kinds, "stopping": self._pool.closed}
        news = {name: value for name, value in facts.items() if self._published.get(name) != value}
        if now < self._beat_at and not news and not self._leases.wants_beat():
            return
        with self._control.writing() as db:
            beats = Heartbeat.objects.using(db.alias)
            if not beats.filter(pk=self._id).update(beat_at=NowMs(), **news):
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
                    **facts,
                )
        self._published = facts
        self._beat_at = now + self._lease / 3 - self._tick / 2
        self._leases.beat_succeeded(now)

    def _retire(self) -> None:
        for _ in range(_RETIRING_TRIES if self._retiring else 0):
            try:
                began = time.monotonic()
                self._maintenance.write_rollups()
                with self._control.writing() as db:
                    Heartbeat.objects.using(db.alias).filter(pk=self._id).delete()
                self._life.release()
                self._leases.beat_succeeded(began)
                self._leases.save()
                return
            except Exception as error:
                # The connection may only have been dropped while idle, which is worth one more try.
                if not self._control.is_busy(error) and self._control.failed(error):
                    break
        # Whoever finds the lock free clears up. It must not be free while a job's code runs.
        if not self._pool.running():
            self.leave_note(CLEAN)
            self._life.forget()
